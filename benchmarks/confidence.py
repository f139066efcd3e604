"""How well confidence separates right fields from wrong ones, on two public labelled sets.

NLTK_DATA names the folder of NLTK's corpora, which conda-forge has as nltk_data.
"""

import asyncio
import os
import re
from pathlib import Path
from random import Random

from huggingface_hub import snapshot_download

from tests.support.server import ServerProcess
from truecast.client.requests import Endpoint
from truecast.measure.cases import Case
from truecast.measure.quality.result import EvalSettings, Mode
from truecast.measure.quality.run import evaluate
from truecast.measure.schema import Schema

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CASES = 200
CORPORA = Path(os.environ.get("NLTK_DATA", "nltk_data"), "corpora")
SETTINGS = EvalSettings(
    ways=[Mode.CONSTRAINED], max_tokens=96, thinking_tokens=1, retries=1, temperature=0, seed=0, concurrency=16
)
NAME = {"type": "string", "x-quote": True, "minLength": 1, "maxLength": 40}


def record(**properties):
    return Schema({"type": "object", "properties": properties, "required": list(properties)})


def news():
    """The short paragraphs of NIST's IE-ER sample that name exactly one person and one place."""
    system = "Extract the name of the person and the name of the location from the text."
    for path in sorted((CORPORA / "ieer").glob("*_*")):
        for text in re.findall("<TEXT>(.*?)</TEXT>", path.read_text(), re.DOTALL):
            for tagged in (" ".join(paragraph.split()) for paragraph in re.split(r"\n\s+", text)):
                plain = re.sub("<[^>]*>", "", tagged)
                people, places = (
                    set(re.findall(f'"{kind}"[^>]*>([^<]+)<e_', tagged)) for kind in ("PERSON", "LOCATION")
                )
                if len(people) == len(places) == 1 and len(plain.split()) <= 60:
                    yield Case(prompt=plain, system=system, expected={"person": people.pop(), "location": places.pop()})


def reviews():
    system = "Say whether the sentence from a film review is positive or negative."
    for sentiment in ("positive", "negative"):
        for line in (CORPORA / f"sentence_polarity/rt-polarity.{sentiment[:3]}").read_text().splitlines():
            yield Case(prompt=line.strip(), system=system, expected={"sentiment": sentiment})


def main():
    sets = {
        "IE-ER": (list(news()), record(person=NAME, location=NAME)),
        "Sentence polarity": (list(reviews()), record(sentiment={"enum": ["positive", "negative"]})),
    }
    model = snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors", "*.txt"])
    with ServerProcess({"model": model, "engine": "Transformers"}) as server:
        for name, (cases, schema) in sets.items():
            chosen = Random(0).sample(cases, min(CASES, len(cases)))
            curve = asyncio.run(
                evaluate(Endpoint(server.url), None, chosen, schema, SETTINGS, lambda *_: None)
            ).confidence
            points = {share: next(each for each in curve.points if each.coverage >= share) for share in (0.5, 0.8, 1)}
            accuracies = ", ".join(f"{point.accuracy} at {share:.0%}" for share, point in points.items())
            print(
                f"{name}: {points[1].accuracy.total} fields, AUROC {curve.auroc:.2f}, accuracy {accuracies}", flush=True
            )


if __name__ == "__main__":
    main()
