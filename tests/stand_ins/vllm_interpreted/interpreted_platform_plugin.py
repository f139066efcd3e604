"""Runs the V2 model runner of a vLLM for GPUs on a CPU. Put this folder, that release and Triton on PYTHONPATH.

The runner, its sampler and its verifier of drafts are real, and Triton's interpreter runs their kernels. The model's
layers run on the kernels of vLLM's CPU build, which must be installed. There are no CUDA graphs or streams.
"""

import os


def register():
    # Without the second, vLLM switches Triton off where it finds no GPU.
    os.environ.update(TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="")
    return "interpreted_platform.InterpretedPlatform"
