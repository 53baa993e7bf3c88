"""Reading PTX into blocks of instructions."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache

import numpy as np

_CODES = {"b": "u", "u": "u", "s": "i"}
TYPES = {f"{kind}{8 * size}": np.dtype(f"{code}{size}") for kind, code in _CODES.items() for size in (1, 2, 4, 8)}
TYPES |= {"f16": np.dtype("f2"), "f32": np.dtype("f4"), "f64": np.dtype("f8"), "pred": np.dtype(bool)}

NO_RESULT = {"st", "red", "stmatrix", "bra", "ret", "bar", "barrier", "fence", "membar", "prefetch"}
WHOLE_WARP = {"shfl", "vote", "redux", "ldmatrix", "stmatrix"}


@cache
def parts(operand):
    """The registers of "{%r1,%r2}" or "%r1|%p1"."""
    return re.split("[,|]", operand.strip("{}"))


@dataclass
class Instruction:
    opcode: str
    operands: list[str]
    guard: str | None
    line: int
    source: tuple[str, str] | None  # the file's number, and the line in it
    last_uses: list[str] = field(default_factory=list)  # the registers that may be freed after it
    result_is_read: bool = True

    def __post_init__(self):
        self.name, *self.modifiers = self.opcode.split(".")
        self.is_barrier = self.name in ("bar", "barrier") and self.modifiers[0] == "sync"


@dataclass
class Block:
    """Instructions that are entered only at the first, and left only by `end`: a branch, barrier or return."""

    body: list[Instruction] = field(default_factory=list)
    end: Instruction | None = None
    results: set[str] = field(default_factory=set)  # the registers that it writes for later blocks
    needs_whole_warp: bool = False

    @property
    def instructions(self):
        return [*self.body, self.end] if self.end else self.body


class Code:
    def __init__(self, text, path):
        self.path, self.blocks, self.labels = path, [Block()], {}
        self.storage = {}  # each register's dtype: bool, or unsigned
        self.files = dict(re.findall(r'^\s*\.file\s+(\d+)\s+"(.*?)"', text, re.MULTILINE))
        head, body = text[text.index(".entry") :].split(".section")[0].split("\n{\n", 1)
        self.parameters = re.findall(r"^\s*\.param .*?(\w+),?$", head, re.MULTILINE)
        self._parse(body, first_line=text.count("\n", 0, text.index(body)) + 1)
        self._find_lifetimes()
        self.written_parameters = self._find_written_parameters()

    def place(self, instruction):
        source = instruction.source
        origin = f", from {self.files.get(source[0])}:{source[1]}" if source else ""
        return f"{instruction.opcode} at {self.path}:{instruction.line}{origin}"

    def opcodes(self, block_runs):
        tally = Counter()
        for index, runs in block_runs.items():
            for instruction in self.blocks[index].instructions:
                tally[instruction.opcode] += runs
        return tally

    def _parse(self, body, first_line):
        source = None
        for number, line in enumerate(body.splitlines(), first_line):
            line = line.split("//")[0].strip()
            if line.startswith(".loc") and not line.startswith(".local"):
                source = tuple(line.split()[1:3])
            elif line.endswith(":"):
                if f"{line[:-1]};" in body:  # other labels are for the debugger
                    self.labels[line[:-1]] = len(self.blocks)
                    self.blocks.append(Block())
            elif not line.startswith((".file", ".pragma", ".local")):
                for statement in filter(None, (part.lstrip("{} \t") for part in line.split(";"))):
                    self._add(statement, number, source)

    def _add(self, statement, line, source):
        guard, opcode, rest = re.fullmatch(r"(?:@(\S+)\s+)?(\S+)\s*(.*)", statement).groups()
        if opcode == ".reg":
            return self._declare(*rest.split(None, 1))
        operands = re.findall(r"\{[^}]*\}|[^,]+", "".join(rest.split()))
        instruction, block = Instruction(opcode.replace("::cta", ""), operands, guard, line, source), self.blocks[-1]
        if instruction.name in ("bra", "ret") or instruction.is_barrier:
            block.end = instruction
            self.blocks.append(Block())
        else:
            block.body.append(instruction)
            block.needs_whole_warp |= instruction.name in WHOLE_WARP or "warp" in instruction.modifiers

    def _declare(self, kind, names):
        bits = 32 if kind.endswith("x2") else "".join(filter(str.isdigit, kind))
        dtype = TYPES["pred" if kind == ".pred" else f"u{bits}"]
        for name, count in re.findall(r"([%\w]+)(?:<(\d+)>)?", names):
            self.storage |= dict.fromkeys([f"{name}{index}" for index in range(int(count))] if count else [name], dtype)

    def _registers(self, operands):
        return [name for name in re.findall(r"[%\w]+", " ".join(operands)) if name in self.storage]

    def _results_and_sources(self, instruction):
        first = 0 if instruction.name in NO_RESULT else 1
        operands = instruction.operands
        return self._registers(operands[:first]), self._registers([*operands[first:], instruction.guard or ""])

    def _find_lifetimes(self):
        """Most registers live within one block. Freeing them keeps a launch in the CPU's cache."""
        lasting, read = set(), set()
        for block in self.blocks:
            for instruction in block.instructions:
                results, sources = self._results_and_sources(instruction)
                read.update(sources)
                lasting.update(set(sources + results if instruction.guard else sources) - block.results)
                block.results.update(results)
        for block in self.blocks:
            block.results &= lasting
            needed = set(block.results)
            for instruction in reversed(block.instructions):
                results, sources = self._results_and_sources(instruction)
                instruction.result_is_read = not read.isdisjoint(results)
                instruction.last_uses = list({*results, *sources} - needed)
                needed.update(results, sources)

    def _find_written_parameters(self):
        """The parameters that a plain store's address may come from. No other tensor can be in a race."""
        origins, addresses = defaultdict(set), []
        for instruction in (instruction for block in self.blocks for instruction in block.body):
            results, sources = self._results_and_sources(instruction)
            if instruction.name == "st" and "global" in instruction.modifiers:
                addresses += self._registers(instruction.operands[:1])
            if "param" in instruction.modifiers:
                sources = [instruction.operands[1].strip("[]")]
            elif instruction.name in ("ld", "atom", "setp"):
                sources = []
            for result in results:
                origins[result].update(sources)
        written = set()
        for address in addresses:
            reached, latest = set(), {address}
            while latest:
                reached |= latest
                latest = set().union(*(origins[name] for name in latest)) - reached
            written |= reached.intersection(self.parameters) or set(self.parameters)
        return written
