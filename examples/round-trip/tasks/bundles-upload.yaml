source: {channel: erp, object: kits}
lookups:
  parts: {channel: erp, object: kit_parts, on: {kit_id: id}, many: true}
destination: {channel: shop, object: bundles}
record: kit
key: sku
mapping:
  sku: sku
  name: name
children:
  contents:                                # no parent: a list inside the body
    items: parts
    mapping:
      product_id: ref('product', sku)::bigint
      quantity: quantity
