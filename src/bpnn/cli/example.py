"""A small generated table to try bpnn on: how far the tip of a loaded cantilever beam sinks."""

import random
from pathlib import Path

from bpnn.cli.printing import note
from bpnn.errors import SettingError
from bpnn.support.files import replacing

EXAMPLE = Path("example.csv")
MODULUS = {"steel": 200_000, "brass": 105_000, "aluminium": 69_000}  # Young's, in N/mm²


def example_csv(rows: int = 600) -> str:
    """The deflection is F L³ / (3 E I) with 2% noise. There is a row id, a text column and a few gaps."""
    draw = random.Random(0).random  # the one method whose sequence Python never changes
    lines = ["id,material,length_mm,width_mm,depth_mm,load_n,deflection_mm"]
    for row in range(1, rows + 1):
        material = list(MODULUS)[int(3 * draw())]
        length, width, depth, load = (
            round(low + (high - low) * draw()) for low, high in ((600, 1000), (30, 50), (30, 45), (200, 600))
        )
        deflection = 4 * load * length**3 / (MODULUS[material] * width * depth**3) * (0.98 + 0.04 * draw())
        noted_width = "" if draw() < 0.02 else width
        lines.append(f"{row},{material},{length},{noted_width},{depth},{load},{deflection:.3f}")
    return "\n".join(lines) + "\n"


def write_example() -> Path:
    content = example_csv().encode()
    if EXAMPLE.exists() and EXAMPLE.read_bytes() != content:
        raise SettingError(f"Another {EXAMPLE} is here already. Rename it, or run this in another folder.")
    with replacing(EXAMPLE) as temporary:
        temporary.write_bytes(content)
    note(f"Wrote {EXAMPLE}, a generated table of beams and how far they bend.")
    return EXAMPLE
