task: items-import
given:
  - {item_no: A, title: Hook, ean: "2000000000015", net: "3.00", currency: USD}
  - {item_no: B, title: Wrong check digit, ean: "2000000000016", net: "3.00", currency: USD}
  - {item_no: C, title: Unknown currency, ean: "2000000000022", net: "3.00", currency: CHF}
lookups:
  rate: [{code: USD, factor: 0.9}]
expect:
  - {sku: A, name: Hook, gtin: "2000000000015", cost: 2.70}
  - {failed: check_failed}
  - {failed: missing_reference}
