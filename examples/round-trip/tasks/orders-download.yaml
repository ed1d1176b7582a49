source: {channel: shop, object: orders, cursor: {field: updated_at}}
destination: {channel: erp, object: orders}
record: order
key: number
mapping:
  number: number
  phone: international(phone, '49')        # functions/phones.py
children:
  order_lines:
    items: lines
    parent: order_id
    key: sku                               # a line that stays keeps its id
    mapping:
      sku: key_of('product', product_id)   # the shop knows a product by its own id
      quantity: quantity
write_back:
  erp_id: link::bigint
  erp_error: error
