"""AdaDelta that touches only the word vectors of the batch, with the dense result."""

import torch
from torch import Tensor, nn

RHO = 0.95
EPSILON = 1e-6


class Adadelta:
    """Clips each tensor's gradient by its own norm, steps, and clears the gradients.

    A row of a sparse embedding that has no gradient does not move, and both its accumulators
    shrink by RHO. So the k steps that it sat out are made up, exactly, by RHO**k when it returns.
    Weight decay applies to matrices other than those embeddings.
    """

    def __init__(self, network: nn.Module, lr: float, clip: float, weight_decay: float) -> None:
        self.lr, self.clip, self.weight_decay = lr, clip, weight_decay
        self.parameters = dict(network.named_parameters())
        self.squares = {name: torch.zeros_like(p) for name, p in self.parameters.items()}
        self.moves = {name: torch.zeros_like(p) for name, p in self.parameters.items()}
        self.last_seen = {
            f"{name}.weight": layer.weight.new_zeros(len(layer.weight), dtype=torch.int64)
            for name, layer in network.named_modules()
            if isinstance(layer, nn.Embedding) and layer.sparse
        }
        self.steps = next(network.parameters()).new_zeros((), dtype=torch.int64)

    def state(self) -> dict[str, Tensor]:
        groups = {"squares": self.squares, "moves": self.moves, "last_seen": self.last_seen}
        named = {f"{kind}.{name}": t for kind, group in groups.items() for name, t in group.items()}
        return {"steps": self.steps, **named}

    @torch.no_grad()
    def step(self) -> None:
        self.steps += 1
        for name, parameter in self.parameters.items():
            grad, parameter.grad = parameter.grad, None
            if grad is None:
                continue
            if name in self.last_seen:
                # A batch looks each word up once, so the rows need no coalescing.
                self._step_rows(name, grad._indices()[0], grad._values())
                continue
            self._clip(grad)
            if self.weight_decay and parameter.dim() > 1:
                grad.add_(parameter, alpha=self.weight_decay)
            parameter.sub_(_move(grad, self.squares[name], self.moves[name], RHO), alpha=self.lr)

    @torch.no_grad()
    def step_together(self, looked_up: dict[str, tuple[Tensor, Tensor]]) -> None:
        """`step` in few kernels, for a GPU. `looked_up` has each embedding's rows and their
        gradient; a row may repeat if its gradient is zero."""
        self.steps += 1
        for name, (rows, grad) in looked_up.items():
            self._step_rows(name, rows, grad)
        found = {name: p.grad for name, p in self.parameters.items() if p.grad is not None}
        grads = list(found.values())
        weights: list[Tensor] = [self.parameters[name] for name in found]
        squares, moves = ([group[name] for name in found] for group in (self.squares, self.moves))
        norms = torch.stack(torch._foreach_norm(grads))
        torch._foreach_mul_(grads, (self.clip / (norms + 1e-6)).clamp_(max=1).unbind())
        if self.weight_decay:
            decayed = (
                [parameter for parameter in group if parameter.dim() > 1]
                for group in (grads, weights)
            )
            torch._foreach_add_(next(decayed), next(decayed), alpha=self.weight_decay)
        torch._foreach_mul_(squares, RHO)
        torch._foreach_addcmul_(squares, grads, grads, 1 - RHO)
        move = torch._foreach_add(moves, EPSILON)
        torch._foreach_div_(move, torch._foreach_add(squares, EPSILON))
        torch._foreach_sqrt_(move)
        torch._foreach_mul_(move, grads)
        torch._foreach_mul_(moves, RHO)
        torch._foreach_addcmul_(moves, move, move, 1 - RHO)
        torch._foreach_add_(weights, move, alpha=-self.lr)
        for weight in weights:
            weight.grad = None

    def _step_rows(self, name: str, rows: Tensor, grad: Tensor) -> None:
        self._clip(grad)
        idle = (self.steps - 1 - self.last_seen[name][rows]).to(grad.dtype)
        decay = torch.pow(RHO, idle)[:, None]
        squares = self.squares[name].index_select(0, rows)
        moves = self.moves[name].index_select(0, rows).mul_(decay)
        move = _move(grad, squares, moves, RHO * decay)
        self.parameters[name].index_add_(0, rows, move, alpha=-self.lr)
        self.squares[name].index_copy_(0, rows, squares)
        self.moves[name].index_copy_(0, rows, moves)
        self.last_seen[name].index_copy_(0, rows, self.steps.expand_as(rows))

    def _clip(self, grad: Tensor) -> None:
        grad.mul_((self.clip / (torch.linalg.vector_norm(grad) + 1e-6)).clamp_(max=1))


def _move(grad: Tensor, squares: Tensor, moves: Tensor, keep_squares: Tensor | float) -> Tensor:
    """Updates both running averages in place and returns the step."""
    squares.mul_(keep_squares).addcmul_(grad, grad, value=1 - RHO)
    move = (moves + EPSILON).div_(squares + EPSILON).sqrt_().mul_(grad)
    moves.mul_(RHO).addcmul_(move, move, value=1 - RHO)
    return move
