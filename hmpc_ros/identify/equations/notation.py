"""Terms and equations as text, LaTeX and SymPy, and terms from text. Nothing here is evaluated as code."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from types import SimpleNamespace
from typing import Any

from hmpc_ros.errors import HmpcError, did_you_mean
from hmpc_ros.identify.equations.implicit import DIGITS, Equations
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.systems.identified.products import Factor, Kind, Product, Values, acceleration_in, implicit_form
from hmpc_ros.systems.identified.system import MAX_POWER

_PRIMES: dict[Kind, str] = {"position": "", "rate": "'", "acceleration": "''"}
_SIMPLE_KINDS: tuple[Kind, ...] = (*_PRIMES, "speed", "input")
_LATEX_ACCENTS = {"position": "", "rate": r"\dot", "acceleration": r"\ddot"}
_GREEK = ("alpha", "beta", "gamma", "theta", "phi", "psi", "tau", "omega")


@dataclass(frozen=True)
class Notation:
    """Writes a rate as `x'` and an acceleration as `x''`."""

    coordinates: Sequence[str]
    inputs: Sequence[str]
    states: Sequence[str] = ()
    origins: Sequence[float] = ()  # of each variable, if any has one

    @classmethod
    def of(cls, recording: Recording) -> "Notation":
        return cls(recording.coordinates, recording.inputs, recording.states, recording.shifts)

    @property
    def variables(self) -> list[str]:
        return [*self.coordinates, *self.states]

    @property
    def derivatives(self) -> list[str]:
        """What each equation is solved for."""
        return [self._factor(Factor("acceleration", index), False) for index in range(len(self.variables))]

    def term(self, term: Product, latex: bool = False) -> str:
        ordered = sorted(term, key=lambda factor: (factor.kind not in ("sin", "cos"), factor.kind == "acceleration"))
        return (r"\," if latex else "*").join(self._factor(factor, latex) for factor in ordered) or "1"

    def equation(self, row: Sequence[tuple[float, Product]], latex: bool = False) -> str:
        """The terms that hold an acceleration on the left, and the rest on the right."""
        left = [(value, term) for value, term in row if acceleration_in(term) is not None]
        right = [(-value, term) for value, term in row if acceleration_in(term) is None]
        return f"{self._sum(left, latex)} = {self._sum(right, latex)}"

    def sympy(self, equations: Equations) -> tuple[Any, Values]:
        """The accelerations as an explicit SymPy column, and the symbols that it is written in."""
        import sympy  # slow to import, and only this export needs it

        def symbols(names: Sequence[str], primes: str = "") -> list[Any]:
            return [sympy.Symbol(name + primes, real=True) for name in names]

        positions, rates, accelerations = (symbols(self.coordinates, primes) for primes in _PRIMES.values())
        states, changes = symbols(self.states), symbols(self.states, "'")
        at = Values(positions + states, rates + states, accelerations + changes, symbols(self.inputs))
        functions = SimpleNamespace(sin=sympy.sin, cos=sympy.cos, tanh=sympy.tanh, fabs=sympy.Abs)
        shifted = [each - origin if origin else each for each, origin in zip_longest(at.positions, self.origins)]
        inside = at._replace(positions=shifted, rates=rates + shifted[len(rates) :])
        mass, rest = implicit_form(equations.rows, inside, functions)
        # Inverting a matrix of plain symbols is quick, where SymPy would try to simplify the real one.
        blank = sympy.Matrix([[entry and sympy.Dummy() for entry in row] for row in mass])
        entries = {dummy: entry for dummy, entry in zip(blank, sympy.Matrix(mass), strict=True) if dummy != 0}
        solved = blank.adjugate("berkowitz") * -sympy.Matrix(rest) / blank.det("berkowitz")
        return solved.xreplace(entries), at

    def parse(self, text: str) -> Product:
        """A term such as `x^2*a1'*sin(a1 - 2*a2)`, with the factors of `term`, or `abs(x')`."""
        try:
            factors = [self._parse_factor(piece.strip()) for piece in re.split(r"\*(?![^()]*\))", text[:500])]
        except HmpcError as error:
            raise HmpcError(f'The term "{text:.60}" cannot be read: {error}') from None
        if sum(factor.power for factor in factors if factor.kind == "acceleration") > 1:
            raise HmpcError(f'The term "{text:.60}" is not linear in the accelerations. Keep one of them.')
        return tuple(sorted(factors))

    def _sum(self, summands: Sequence[tuple[float, Product]], latex: bool) -> str:
        text = ""
        for value, term in summands:
            number = f"{abs(value):.{DIGITS}g}"
            if latex:
                number = re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", number)
            pieces = [number] * (abs(value) != 1 or not term) + [self.term(term, latex)] * bool(term)
            text += (" - " if value < 0 else " + ") + (r"\," if latex else "*").join(pieces)
        return ("-" if text.startswith(" -") else "") + text[3:] if text else "0"

    def _factor(self, factor: Factor, latex: bool) -> str:
        slash = "\\" if latex else ""
        if factor.kind in ("sin", "cos"):
            angles = [(times, (Factor("position", index),)) for index, times in enumerate(factor.multipliers) if times]
            base = f"{slash}{factor.kind}({self._sum(angles, latex)})"
        elif factor.kind in ("speed", "sign"):
            rate = self._factor(Factor("rate", factor.index), latex)
            speed = f"|{rate}|" if latex else f"abs({rate})"
            base = speed if factor.kind == "speed" else f"{slash}tanh({rate}/{factor.width:.{DIGITS}g})"
        else:
            name, kind = (self.inputs if factor.kind == "input" else self.variables)[factor.index], factor.kind
            origin = self.origins[factor.index] if self.origins and kind != "input" else 0
            if kind != "input" and factor.index >= len(self.coordinates):
                kind = "rate" if kind == "acceleration" else "position"
            base = _latex_name(name, _LATEX_ACCENTS.get(kind, "")) if latex else name + _PRIMES.get(kind, "")
            if origin and kind == "position":
                base = f"({base} {'-' if origin > 0 else '+'} {abs(origin):.15g})"
        return base if factor.power == 1 else f"{base}^{factor.power}"

    def _parse_factor(self, text: str) -> Factor:
        base, caret, exponent = (piece.strip() for piece in text.partition("^"))
        if caret and exponent not in map(str, range(1, MAX_POWER + 1)):
            raise HmpcError(f"a power is a whole number from 1 to {MAX_POWER}.")
        power = int(exponent or 1)
        if wave := re.fullmatch(r"(sin|cos)\((.*)\)", base):
            return Factor("sin" if wave[1] == "sin" else "cos", 0, power, self._parse_sum(wave[2]))
        known = {
            self._factor(Factor(kind, index), latex=False).lower(): Factor(kind, index, power)
            for kind in reversed(_SIMPLE_KINDS)  # a state is written as a position
            for index in range(len(self.inputs if kind == "input" else self.variables))
        }
        if base.lower() not in known:
            hint = did_you_mean(base, known) or " Write a product such as x^2*x'*sin(a - 2*b)."
            raise HmpcError(f'"{base:.40}" is no signal of this log.{hint}')
        return known[base.lower()]

    def _parse_sum(self, text: str) -> tuple[int, ...]:
        names = [name.lower() for name in self.variables]
        multipliers = [0] * len(names)
        for sign, summand in re.findall(r"([+-]?)\s*([^+-]+)", text.lower().strip()):
            times, _, name = (piece.strip() for piece in summand.rpartition("*"))
            if name not in names or not re.fullmatch("[1-9]?", times):
                raise HmpcError(f'"{summand:.40}" is not a coordinate times a whole number, such as 2*{names[-1]}.')
            multipliers[names.index(name)] += int(sign + (times or "1"))
        if not any(multipliers):
            raise HmpcError("a sine or a cosine needs a coordinate.")
        return tuple(multipliers)


def _latex_name(name: str, accent: str) -> str:
    """Only letters and digits of a column's name reach LaTeX."""
    stem = re.sub(r"[\W_]+", " ", name).strip()
    letters = stem.rstrip("0123456789")
    index, letters = stem[len(letters) :], letters.strip()
    symbol = f"\\{letters}" if letters in _GREEK else letters if len(letters) == 1 else rf"\mathrm{{{letters}}}"
    return f"{accent}{{{symbol}}}" + (f"_{{{index}}}" if index else "")
