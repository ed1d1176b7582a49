type: sqlite
url: ./erp.db
