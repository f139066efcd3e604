// What the page offers to begin with. The receipt is model-written.

export const SAMPLE_DOCUMENT = `HARBOUR STREET BAKERY
14 Harbour Street, Bristol

Date: 03/11/2025  09:42

2 x Sourdough loaf      7.80
1 x Flat white          3.40

TOTAL GBP              11.20
Paid by card. Thank you!`;

export const SAMPLE_INSTRUCTIONS = "Extract the receipt.";

export const SAMPLE_CONSTRAINTS = {
  schema: `{
  "type": "object",
  "properties": {
    "shop": {"type": "string", "x-quote": true, "maxLength": 60},
    "address": {"type": "string", "x-quote": true, "maxLength": 60},
    "date": {"type": "string", "format": "date"},
    "total": {"type": "number", "minimum": 0},
    "currency": {"enum": ["EUR", "GBP", "USD"]}
  },
  "required": ["shop", "address", "date", "total", "currency"]
}`,
  choices: '["receipt", "invoice", "letter"]',
  regex: "[0-9]+\\.[0-9]{2}",
  grammar: 'root ::= ("cash" | "card") " in " [A-Z]{3}',
};
