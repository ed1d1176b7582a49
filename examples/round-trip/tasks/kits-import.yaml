source: {channel: supplier, object: kits.csv}
lookups:
  parts: {channel: supplier, object: kit-parts.csv, on: kit_no, many: true, types: {qty: integer}}
destination: {channel: erp, object: kits, match: sku}
record: kit
key: kit_no
mapping:
  sku: kit_no
  name: title
children:
  kit_parts:                               # a second table
    items: parts
    parent: kit_id
    key: sku
    mapping: {sku: item_no, quantity: qty}
