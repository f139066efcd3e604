"""The schemas that the shared servers declare."""

import json

ORDER = {
    "type": "object",
    "properties": {
        "ticker": {"type": "string", "pattern": "^[A-Z]{1,5}$", "description": "The symbol on the exchange"},
        "shares": {"type": "integer", "minimum": 1},
        "action": {"enum": ["BUY", "SELL"]},
    },
    "required": ["ticker", "shares", "action"],
}
AN_ORDER = '{"ticker": "ACME", "shares": 1300, "action": "BUY"}'
SCHEMAS = [{"name": "order", "jsonSchema": json.dumps(ORDER)}, {"name": "mood", "choices": ["glad", "sad"]}]
