steps:
  - invoke: items-import
  - invoke: kits-import
  - invoke: products-upload
  - invoke: bundles-upload
