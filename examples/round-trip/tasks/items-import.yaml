source: {channel: supplier, object: pricelist.csv, types: {net: decimal}}
lookups:
  rate: {channel: erp, object: rates, on: {code: currency}}
destination: {channel: erp, object: items, match: sku}
record: product
key: item_no
mapping:
  sku: item_no
  name: title
  gtin: ean
  cost: round(net * rate.factor, 2)
checks: [valid_gtin(gtin)]                 # functions/gtin.py
