"""Write a saved model, or a Caffe deploy net with its weights, as ONNX with a free batch size."""

import argparse
from pathlib import Path

from crosstrain._jobs.text import split_commas
from crosstrain.models import load_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a file from model.save(), or a Caffe net's .prototxt")
    parser.add_argument("output", type=Path, help="the .onnx file to write")
    parser.add_argument("--weights", help="the files of weights to load, separated by commas")
    parser.add_argument("--stage", help="a Caffe net's stages, separated by commas")
    parser.add_argument("--level", type=int, help="a Caffe net's level")


def run(arguments: argparse.Namespace) -> int:
    if arguments.output.suffix.lower() != ".onnx":
        raise ValueError(f"Expected an output whose name ends in .onnx, got '{arguments.output}'.")
    weights = split_commas(arguments.weights)
    if Path(arguments.model).suffix.lower() in (".prototxt", ".pbtxt", ".txt"):
        from crosstrain._caffe.exporting import export_net

        stages = split_commas(arguments.stage)
        export_net(arguments.model, weights, arguments.output, arguments.level or 0, stages)
    elif Path(arguments.model).suffix.lower() == ".caffemodel":
        raise ValueError("Expected the net's .prototxt first. Give the .caffemodel with --weights.")
    elif arguments.stage is not None or arguments.level is not None:
        raise ValueError("--stage and --level are for Caffe nets. Remove them.")
    else:
        model = load_model(arguments.model, compile=False)
        for file in weights:
            model.load_weights(file)
        model.export(arguments.output, verbose=False)
    print(f"Wrote {arguments.output}")
    return 0
