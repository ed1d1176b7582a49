type: rest
url: ${SHOP_URL}
concurrency: 1                              # only so that the shop numbers products as the README shows
objects:
  products:
    find:   {get: "/products?sku={{ sku }}"}
    get:    {get: "/products/{{ id }}"}
    create: {post: /products}
    update: {patch: "/products/{{ id }}"}

  bundles:
    find:   {get: "/bundles?sku={{ sku }}"}
    get:    {get: "/bundles/{{ id }}"}
    create: {post: /bundles}
    update: {patch: "/bundles/{{ id }}"}

  orders:
    list:   {get: /orders, params: {updated_since: "{{ cursor }}"}}
    find:   {get: "/orders?number={{ number }}"}
    get:    {get: "/orders/{{ id }}"}
    update: {patch: "/orders/{{ id }}"}     # for the write-back
