"""Small random schemas and values. They are built from few parts, so that a value often matches a schema."""

from random import Random

import jsonschema_rs

KEYS = ["a", "ab", "b", "c"]
TEXTS = ["", "a", "b", "ab", "ba", "abc", "aab", "1", 'a"', "é", "\n"]
NUMBERS = [-11, -2, -1, 0, 1, 2, 3, 4, 6, 10, 15, 100, -0.5, 0.25, 0.5, 1.5, 2.75, 10.5]
SCALARS = [None, True, False, *TEXTS, *NUMBERS]
PATTERNS = ["^a", "b$", "a", "^[ab]*$", "^.b", "^(a|ba)+$", "[^a]", "^(?!ab)"]
TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"]


def random_value(random, depth=2):
    """Objects have one key at most, so that a grammar never rejects one just for the order of its keys."""
    roll = random.random()
    if depth and roll < 0.2:
        return [random_value(random, depth - 1) for _ in range(random.randrange(4))]
    if depth and roll < 0.4:
        return {key: random_value(random, depth - 1) for key in random.sample([*KEYS, "z"], random.randrange(2))}
    return random.choice(SCALARS)


def assert_unsatisfiable(schema, refusal):
    """A random schema may be refused only because no value is valid. Another validator must find none either."""
    assert "satisfies the schema" in refusal.reason, schema
    random, is_valid = Random(0), jsonschema_rs.Draft202012Validator(schema).is_valid
    assert not any(is_valid(random_value(random)) for _ in range(200)), schema


def random_schema(random, depth=3, *, is_inner_value=False):
    if random.random() < 0.05:
        return random.random() < 0.7
    if is_inner_value and random.random() < 0.05:
        return {"$ref": "#"}

    def same():
        return random_schema(random, depth - 1)

    def inner():
        return random_schema(random, depth - 1, is_inner_value=True)

    def some(make):
        return [make() for _ in range(random.randint(1, 3))]

    def keys():
        return random.sample(KEYS, random.randint(1, 2))

    def count():
        return random.randrange(4)

    def number():
        return random.choice(NUMBERS)

    families = {
        "string": {"minLength": count, "maxLength": count, "pattern": lambda: random.choice(PATTERNS)},
        "number": dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], number)
        | {"multipleOf": lambda: random.choice([2, 3, 5, 0.5, 0.25])},
        "array": {"minItems": count, "maxItems": count, "uniqueItems": lambda: True},
        "object": {"required": keys, "minProperties": count, "maxProperties": count}
        | {"dependentRequired": lambda: {random.choice(KEYS): keys()}},
    }
    general = {"enum": lambda: some(lambda: random_value(random, 1)), "const": lambda: random_value(random, 1)}
    if depth:
        families["array"] |= dict.fromkeys(["items", "contains", "unevaluatedItems"], inner)
        families["array"] |= {"prefixItems": lambda: some(inner), "minContains": count, "maxContains": count}
        families["object"] |= dict.fromkeys(["additionalProperties", "unevaluatedProperties", "propertyNames"], inner)
        families["object"] |= {
            "properties": lambda: {key: inner() for key in keys()},
            "patternProperties": lambda: {random.choice(PATTERNS): inner()},
            "dependentSchemas": lambda: {random.choice(KEYS): same()},
        }
        general |= dict.fromkeys(["allOf", "anyOf", "oneOf"], lambda: some(same)) | {"not": same, "if": same}
    kind = random.choice(list(families))
    chosen = random.sample(list(families[kind].items()), random.randint(0, 3))
    chosen += random.sample(list(general.items()), random.random() < 0.5)
    schema = {keyword: make() for keyword, make in chosen}
    if "if" in schema:
        schema |= {keyword: same() for keyword in random.sample(["then", "else"], random.randint(1, 2))}
    if random.random() < 0.7:
        schema["type"] = kind if random.random() < 0.7 else random.sample(TYPES, 2)
    return schema
