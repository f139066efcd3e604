type: object
properties:
  issued: {type: [string, "null"], format: date}
  due: {type: [string, "null"], format: date}
  charges: {type: array, items: {type: number}}
  total: {type: number}
required: [issued, due, charges, total]
x-rules:
  - rule: self.due >= self.issued
    message: the invoice is due before it was issued
  - rule: sum(self.charges) == self.total
    message: the charges do not add up to the total
