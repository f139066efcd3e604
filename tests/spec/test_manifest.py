"""A manifest loads the same however it was saved, and each mistake in it gets a clear error."""

import json
import re
from pathlib import Path

import pytest

from tests.support.saved_forms import SAVED_FORMS
from truecast.spec.documents import DocumentError, parse_document
from truecast.spec.manifest import declarations_in, declarations_of_all_models, load_manifest
from truecast.spec.resource import ModelSpec

QUICKSTART = Path(__file__).parents[2] / "examples/quickstart.yaml"
TEXT = QUICKSTART.read_text()
HEAD = "apiVersion: truecast.dev/v1alpha1\nkind: StructuredModel\nmetadata: {name: a}\nspec:\n  model: a/b\n"


def read(path):
    return load_manifest(path).model_dump(exclude={"spec": {"schemas"}}), declarations_in(path)


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "model.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


FILE_VARIANTS = {
    **{form: save(TEXT) for form, save in SAVED_FORMS.items()},
    "tab-indented JSON": json.dumps(parse_document(TEXT), indent="\t"),
    "among other kinds": f"---\nkind: Namespace\n---\n---\n{TEXT}---\nkind: Secret\n",
    "as kubectl lists it": json.dumps({"kind": "List", "items": [parse_document(TEXT) | {"status": {"replicas": 1}}]}),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_a_manifest_loads_the_same_however_it_is_saved(saved, variant):
    assert read(saved(FILE_VARIANTS[variant])) == read(QUICKSTART)


def test_only_the_model_is_required(saved):
    spec = load_manifest(saved(HEAD)).spec
    assert (spec.engine, spec.gpu_count, spec.replicas) == ("TensorRTLLM", 1, 1)


def test_a_yaml_schema_keeps_its_key_order_and_reads_dates_and_yes_no_as_strings(saved):
    schema = "properties: {why: {const: 2024-01-01}, answer: {enum: [yes, no, 01234, 0]}}"
    source = declarations_in(saved(f"{HEAD}  schemas: [{{name: s, jsonSchema: '{schema}'}}]"))["s"].source
    assert source.text == '{"properties":{"why":{"const":"2024-01-01"},"answer":{"enum":["yes","no","01234",0]}}}'


def test_a_config_map_in_the_same_file_is_followed(saved):
    reference = f"{HEAD}  schemas: [{{name: s, configMapKeyRef: {{name: m, key: k}}}}]\n"
    config_map = "---\n{kind: ConfigMap, metadata: {name: m}, data: {k: 'type: integer'}}"
    assert declarations_in(saved(reference + config_map))["s"].source.text == '{"type":"integer"}'
    with pytest.raises(DocumentError, match="key k of ConfigMap m"):
        declarations_in(saved(reference))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD + "  serving: {maxResample: 1}", r"spec.serving.maxResample: unknown field \(did you mean maxResamples"),
        (HEAD + "  model: c/d", "line 6, column 3: found duplicate key"),
        ('{\n"kind": "a",\n"kind": "b"}', 'line 3.*duplicate key "kind"'),
        (HEAD + "  schemas: [{name: s, choices: [maybe, no]}]", r"spec.schemas\[0\].choices\[1\]: .*put it in quotes"),
        (HEAD + "  schemas: [{name: s, jsonSchema: {type: string}}]", r"schemas\[0\].jsonSchema: must be text"),
        (HEAD + "  schemas: [{name: s, jsonSchema: '{\"a\": 1,}'}]", "schema s: line 1, column 9"),
        (HEAD + "  schemas: [{name: s, regex: a, choices: [a]}]", "exactly one of"),
        (HEAD + "  schemas: [{name: s, regex: a}, {name: s, regex: b}]", "two schemas are named s"),
        (HEAD + "  schemas: [{name: s, jsonSchema: order.json}]", "schema s: .*give the schema itself"),
        (HEAD + "  schemas: [{name: s, jsonSchema: '{name: a, schema: {}}'}]", "only what is under `schema`"),
        (HEAD + '  schemas: [{name: s, regex: "\\d"}]', "single quotes"),
        (f"{HEAD}---\n{HEAD.replace('StructuredModel', 'Structuredmodel')}", "kind: .*StructuredModel"),
        ('{\n  // a comment\n  "kind": "a"}', "line 2, column 3: JSON has no comments"),
        ("{'kind': None}", "line 1, column 2: JSON needs double quotes"),
        (HEAD + "  engine: LlamaCpp\n  tuning: {engineOptions: {type_k: q8}}", "type_k: Input should be 'f32'"),
        (HEAD + "  engine: LlamaCpp\n  tuning: {engineOptions: {ngl: 9}}", "the engine takes n_ctx, n_gpu_layers"),
        (HEAD + "  modelFile: m.gguf", "only for the engine LlamaCpp"),
        (HEAD + "  engine: LlamaCpp\n  modelFile: ../m.gguf", "write the name of a .gguf file"),
        (HEAD + "  gpus: 0", "needs at least one GPU"),
        (HEAD + "  gpuResource: mig-3g.40gb", "write gpuResource with its domain"),
        (
            HEAD + "  hub: {cacheClaimName: My_Claim}",
            "spec.hub.cacheClaimName: 'My_Claim' is not valid: use lower-case",
        ),
        (HEAD + '  servedNames: ["a\\n"]', "with no spaces"),
        (HEAD.replace("a/b", "s3:/bucket/x"), "s3://BUCKET/PATH"),
        (HEAD + "\tgpus: 1", "line 6, column 1"),
        (f"{HEAD}---\n{HEAD}", "found 2"),
        ("", "found 0"),
        *(
            (HEAD.replace("metadata: {name: a}", written), "metadata.*the model needs a name")
            for written in ("", "metadata:", "metadata: {name: }", "metadata: {generateName: a}")
        ),
        (HEAD + "  pod: {containers: []}", "did you mean sidecars"),
        (HEAD + "  adapters: [{name: a, model: b}]", "model.yaml: an adapter cannot have"),
        (HEAD + "  tuning: 1", "spec.tuning: must hold fields"),
        (HEAD.replace("Structured", "\uff33tructured"), r"kind: .*fullwidth latin capital letter s \(U\+FF33\).*'S'"),
        (HEAD.replace("Structured", "\uff33tructured").replace("truecast", "\uff54ruecast"), "apiVersion: .*U.FF54"),
        (HEAD + "  \uff47pus: 1", "unknown field.*U.FF47"),
        (HEAD + "  gpus: \uff12", "spec.gpus: .*U.FF12"),
        (HEAD.replace("  model:", "  model\uff1a") + "  gpus: 1", "line 6.*fullwidth colon"),
        (HEAD.replace("metadata: ", "metadata:\u00a0"), "no-break space"),
        ((HEAD + "# café").encode("latin-1"), "line 6: the text is not UTF-8"),
        ("a: &a [*a]", "contains itself"),
    ],
)
def test_an_error_gives_its_cause_and_location(saved, content, message):
    with pytest.raises(DocumentError, match=message):
        read(saved(content))


def test_no_field_has_a_bare_pattern_which_an_error_would_show():
    assert not re.search("'type': 'str'[^{}]*'pattern':", repr(ModelSpec.__pydantic_core_schema__))


def test_alias_expansion_is_limited():
    levels = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 10))
    with pytest.raises(DocumentError, match="more than"):
        parse_document(f"a0: &a0 1\n{levels}")


@pytest.mark.parametrize(
    ("name", "words"), [("''", "start with a letter"), ("My_Orders", "lower-case"), ("\uff4f", "U.FF4F")]
)
def test_a_check_refuses_a_name_that_a_cluster_would(saved, name, words):
    with pytest.raises(DocumentError, match=f"metadata.name: .*{words}"):
        declarations_of_all_models(saved(HEAD.replace("name: a", f"name: {name}")))


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("gpus: '2'", "spec.gpus: .*integer, not '2'"),
        ("suspend: 1", "spec.suspend: .*boolean, not 1"),
        ("autoscaling: {maxReplicas: '4'}", "spec.autoscaling.maxReplicas: .*integer"),
        ("pod: {resources: {limits: {memory: 16GB}}}", "limits.memory: '16GB' is not a quantity"),
        ("pod: {securityContext: {capabilities: {add: [IPC_LOCK]}}}", "capabilities: only a container"),
    ],
)
def test_a_check_refuses_a_value_that_only_a_cluster_would(saved, field, message):
    path = saved(f"{HEAD}  {field}")
    assert load_manifest(path).spec.model == "a/b"
    with pytest.raises(DocumentError, match=message):
        declarations_of_all_models(path)


def test_a_check_takes_the_numbers_that_a_cluster_does(saved):
    fields = "  gpus: 2.0\n  pod: {resources: {limits: {cpu: 2, memory: 1.5Gi}}}\n  schemas: [{name: s, regex: a}]"
    assert list(declarations_of_all_models(saved(HEAD + fields))) == ["s"]
