"""The residual block of both backbones."""

from torch import Tensor, nn

from zoo.convolutional.kits import Kit
from zoo.layers.activation import activate
from zoo.layers.convolution import Kernels


class ResidualBlock(nn.Module):
    """x ↦ shortcut(x) + conv₂ σ norm₂ conv₁ σ norm₁ x, with kernels of size 3."""

    def __init__(self, kit: Kit, inputs: int, inner: int, outputs: int) -> None:
        super().__init__()
        self.norm1, self.gate1 = kit.norm(inputs), kit.gate(inputs)
        self.conv1 = kit.convolution(inputs, inner, 3, bias=True)
        self.norm2, self.gate2 = kit.norm(inner), kit.gate(inner)
        self.conv2 = kit.convolution(inner, outputs, 3, bias=True)
        self.shortcut = None if inputs == outputs else kit.convolution(inputs, outputs, 1)

    def forward(self, x: Tensor, kernels: Kernels | None = None) -> Tensor:
        h = activate(self.gate1, x, self.norm1, margin=self.conv1.margin)
        h = self.conv1(h, kernels, wrapped=True)
        h = activate(self.gate2, h, self.norm2, margin=self.conv2.margin)
        h = self.conv2(h, kernels, wrapped=True)
        return h + (x if self.shortcut is None else self.shortcut(x, kernels))
