source: {channel: erp, object: items}
destination: {channel: shop, object: products}
record: product
key: sku
mapping:
  sku: sku
  name: name
  gtin: gtin
  price: round(cost * 1.5, 2)
write_back:
  shop_id: link
  sync_error: error
