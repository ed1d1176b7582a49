type: files
url: ./inbox
