"""What bench/libraries.py asks of each library, through its public interface and nothing else.

A use imports its library, and returns a function that loads its models. That gives a function that does the
work, and returns the results as arrays.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[], list[Any]]
Load = Callable[[], Run]

SENTENCES = [
    "The ferry leaves at dawn.",
    "A compiler turns a program into instructions that a processor can follow, and tries to make them fast.",
    "Bread needs flour, water, salt and time.",
    "When the river rose above the old stone bridge, the people of the valley drove their sheep up into the hills.",
]
TEXTS = [" ".join(SENTENCES[(i + j) % 4] for j in range(1 + i % 3)) for i in range(16)]
NEW_TOKENS = 24


def magika(folder: Path) -> Load:
    import json
    import sysconfig

    import magika

    files = sorted(Path(json.__file__).parent.glob("*.py"))
    files += sorted(Path(sysconfig.get_path("include")).glob("*object.h"))[:8]

    def load() -> Run:
        model = magika.Magika()

        def run() -> list[Any]:
            results = [*model.identify_paths(files), *(model.identify_bytes(x.encode()) for x in SENTENCES)]
            return [np.array([str(x.dl.label) for x in results]), np.array([x.score for x in results])]

        return run

    return load


def fastembed(folder: Path) -> Load:
    from fastembed import TextEmbedding

    def load() -> Run:
        name = "sentence-transformers/all-MiniLM-L6-v2"
        model = TextEmbedding(name, str(folder), specific_model_path=str(folder), local_files_only=True)
        return lambda: [np.stack([*model.embed(TEXTS), *model.query_embed(SENTENCES[0])])]

    return load


def tokenizer_in(folder: Path) -> Any:
    from transformers import PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    tokenizer.pad_token = tokenizer.convert_ids_to_tokens(0)
    return tokenizer


def optimum_embedding(folder: Path, **options: Any) -> Load:
    from optimum.onnxruntime import ORTModelForFeatureExtraction

    tokenizer = tokenizer_in(folder)

    def load() -> Run:
        model = ORTModelForFeatureExtraction.from_pretrained(folder, **options)
        return lambda: [
            model(**tokenizer(TEXTS[:8], padding=True, return_tensors="pt")).last_hidden_state.numpy()
        ]

    return load


def generating(kind: Any, folder: Path, prompt: str, beams: int = 1, **options: Any) -> Load:
    tokenizer = tokenizer_in(folder)
    lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "num_beams": beams}

    def load() -> Run:
        model = kind.from_pretrained(folder, **options)

        def run() -> list[Any]:
            inputs = tokenizer(prompt, return_tensors="pt", return_token_type_ids=False)
            result = model.generate(
                **inputs, **lengths, pad_token_id=0, output_logits=True, return_dict_in_generate=True
            )
            return [result.sequences.numpy(), result.logits[-1].numpy()]

        return run

    return load


def optimum_t5(folder: Path, **options: Any) -> Load:
    from optimum.onnxruntime import ORTModelForSeq2SeqLM

    return generating(ORTModelForSeq2SeqLM, folder, f"translate English to German: {SENTENCES[3]}", **options)


def optimum_decoder(folder: Path, **options: Any) -> Load:
    from optimum.onnxruntime import ORTModelForCausalLM

    return generating(ORTModelForCausalLM, folder, SENTENCES[3], **options)


def ultralytics(folder: Path) -> Load:
    import cv2
    from ultralytics import YOLO
    from ultralytics.utils import ASSETS

    photo = cv2.imread(str(ASSETS / "bus.jpg"))

    def load() -> Run:
        model = YOLO(folder / "yolo.onnx", task="detect")

        def run() -> list[Any]:
            boxes = model.predict(photo, conf=0.005, max_det=10, device="cpu", verbose=False)[0].boxes
            return [boxes.cls.int().numpy(), boxes.conf.numpy(), boxes.xyxy.numpy()]

        return run

    return load


def insightface(folder: Path) -> Load:
    from insightface.app.common import Face
    from insightface.data import get_image
    from insightface.model_zoo import get_model

    photo = get_image("t1")

    def load() -> Run:
        names = ("detection", "recognition", "landmarks", "genderage")
        detector, *others = (get_model(str(folder / f"{name}.onnx")) for name in names)
        detector.prepare(-1, input_size=(640, 640), det_thresh=0.1)
        for model in others:
            model.prepare(-1)

        def run() -> list[Any]:
            boxes, points = detector.detect(photo, max_num=3)
            # On whole pixels, so that both engines' later models see the very same crops.
            faces = [
                Face(bbox=box[:4].round(), kps=each.round()) for box, each in zip(boxes, points, strict=True)
            ]
            return [
                boxes,
                points,
                *(np.array([model.get(photo, face) for face in faces]) for model in others),
            ]

        return run

    return load


def speech() -> Any:
    """Ten seconds at 16 kHz, with bursts of a gliding vowel in faint noise."""
    time = np.arange(160_000) / 16_000
    phase = 2 * np.pi * np.cumsum(130 + 30 * np.sin(7 * time)) / 16_000
    formants = 550 + 200 * np.sin(17 * time), 1500 + 500 * np.sin(11 * time)
    vowel = sum(
        np.sin(k * phase) / k * sum(np.exp(-(((130 * k - f) / 200) ** 2)) for f in formants)
        for k in range(1, 25)
    )
    bursts = (np.sin(2.5 * time) > 0) * np.sin(12 * time) ** 2
    return (vowel * bursts + np.random.default_rng(0).normal(0, 0.003, time.shape)).astype(np.float32)


def silero_vad(folder: Path) -> Load:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    audio = torch.from_numpy(speech())

    def load() -> Run:
        model = load_silero_vad(onnx=True)

        def run() -> list[Any]:
            spans = [[each["start"], each["end"]] for each in get_speech_timestamps(audio, model)]
            return [np.array(spans), model.audio_forward(audio[:32_000], 16_000).numpy()]

        return run

    return load


def piper(folder: Path) -> Load:
    from piper import PiperVoice, SynthesisConfig

    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)

    def load() -> Run:
        voice = PiperVoice.load(folder / "voice.onnx")
        return lambda: [
            each.audio_float_array for each in voice.synthesize(" ".join(SENTENCES[::2]), without_noise)
        ]

    return load


def rapidocr(folder: Path) -> Load:
    import cv2
    import rapidocr

    page = np.full((400, 800, 3), 255, np.uint8)
    for row, line in enumerate([SENTENCES[0], SENTENCES[2], "Invoice 20481: 17 boxes at 3.95"], 1):
        cv2.putText(page, line, (20, 100 * row), cv2.FONT_HERSHEY_SIMPLEX, 1, (0, 0, 0), 2)
    files = sorted((Path(rapidocr.__file__).parent / "models").glob("*.onnx"))
    paths = {
        f"{part}.model_path": str(each)
        for part in ("Det", "Cls", "Rec")
        for each in files
        if f"_{part.lower()}_" in each.name
    }
    assert len(paths) == 3, "it would download the others"

    def load() -> Run:
        reader = rapidocr.RapidOCR(params=paths)

        def run() -> list[Any]:
            result = reader(page)
            return [np.array(result.txts), np.array(result.scores), result.boxes]

        return run

    return load


def onnx_asr(folder: Path) -> Load:
    import onnx_asr

    def load() -> Run:
        model = onnx_asr.load_model("whisper", folder)
        return lambda: [np.array([model.recognize(str(folder / "speech.wav"))])]

    return load


@dataclass(frozen=True)
class Use:
    prepare: Callable[..., Load]
    files: str | None = None  # the function of library_models.py that makes them


USES = {
    "magika": Use(magika),
    "fastembed": Use(fastembed, "minilm"),
    "optimum-embedding": Use(optimum_embedding, "minilm"),
    "optimum-t5": Use(optimum_t5, "t5"),
    "optimum-decoder": Use(optimum_decoder, "distilgpt2"),
    "ultralytics": Use(ultralytics, "yolo"),
    "insightface": Use(insightface, "faces"),
    "silero-vad": Use(silero_vad),
    "piper": Use(piper, "voice"),
    "rapidocr": Use(rapidocr),
    "onnx-asr": Use(onnx_asr, "whisper"),
}
