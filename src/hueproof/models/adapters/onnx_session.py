"""Running an ONNX file on tensors, whatever type, layout and batch size its input has."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hueproof.errors import InputError
from hueproof.extras import import_extra
from hueproof.models.adapters.base import first_line

_INPUT_TYPES = {
    "tensor(float)": torch.float32,
    "tensor(float16)": torch.float16,
    "tensor(double)": torch.float64,
    "tensor(uint8)": torch.uint8,
    "tensor(int32)": torch.int32,
}
_NUMBERS = re.compile(r"tensor\((float|double|u?int)\d*\)")


class Session:
    """An ONNX file with one picture or batch as its input. It runs on the CPU.

    Attributes:
        batch: The fixed batch size, or None.
        sides: The fixed height and width, each of which may be None.
        is_grey: Whether it reads one channel.
        outputs: The names of the outputs that are tensors of numbers.
    """

    def __init__(self, path: Path) -> None:
        runtime = import_extra("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 4  # its errors are raised as well
        options.add_session_config_entry("session.force_spinning_stop", "1")  # PyTorch needs the cores between calls
        try:
            self._session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"{path} is not a usable ONNX model: {first_line(error)}") from None
        self.path = path
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.outputs = [each.name for each in self._session.get_outputs() if _NUMBERS.fullmatch(each.type)]

        inputs = self._session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) not in (3, 4) or inputs[0].type not in _INPUT_TYPES:
            found = ", ".join(f"{each.name} {each.type} {each.shape}" for each in inputs)
            raise InputError(
                f"{path} must have one input of floats or bytes, (B, C, H, W) or (B, H, W, C), not {found}"
            )
        self.input_name = inputs[0].name
        self.dtype = _INPUT_TYPES[inputs[0].type]
        shape = [side if isinstance(side, int) and side > 0 else None for side in inputs[0].shape]
        self.has_batch = len(shape) == 4
        self.batch = shape[0] if self.has_batch else 1
        first, middle, last = shape[-3:]
        self.channels_last = last in (1, 3) and first not in (1, 3)
        self.sides = (first, middle) if self.channels_last else (middle, last)
        channels = last if self.channels_last else first
        if channels not in (None, 1, 3):
            raise InputError(f"{path} must read one channel or three, but its input is shaped {inputs[0].shape}")
        self.is_grey = channels == 1

    def __deepcopy__(self, memo: dict[int, Any]) -> Session:
        return self  # it never changes, and ONNX Runtime's sessions cannot be copied

    def call(self, given: Tensor, outputs: Sequence[str]) -> list[Tensor]:
        """The file's own outputs for its own input."""
        try:
            arrays = self._session.run(list(outputs), {self.input_name: given.detach().cpu().contiguous().numpy()})
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise RuntimeError(" ".join(str(error).split())) from None
        return [torch.from_numpy(array) for array in arrays]

    def run_once(self, pixels: Tensor, outputs: Sequence[str]) -> list[Tensor]:
        """The outputs for floats (B, C, H, W) in a batch of a size that the file takes."""
        given = pixels.movedim(1, -1) if self.channels_last else pixels
        if not self.dtype.is_floating_point:
            given = (given * 255).round().clamp(0, 255)
        results = self.call((given if self.has_batch else given[0]).to(self.dtype), outputs)
        return [(each.float() if each.is_floating_point() else each).to(pixels.device) for each in results]

    def run(self, pixels: Tensor, output: str) -> Tensor:
        """One output for a batch of any size. A fixed batch size is met by padding."""
        if self.batch is None:
            return self.run_once(pixels, [output])[0]
        count = len(pixels)
        if count % self.batch:
            pixels = torch.cat([pixels, pixels.new_zeros(-count % self.batch, *pixels.shape[1:])])
        parts = [self.run_once(part, [output])[0] for part in pixels.split(self.batch)]
        lacks_batch = self.batch == 1 and parts[0].shape[:1] != (1,)
        return (torch.stack(parts) if lacks_batch else torch.cat(parts))[:count]
