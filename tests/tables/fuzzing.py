"""Seeded mutations of tables in every format. Only bpnn's own errors may come out of reading them.

python -m tests.tables.fuzzing FIRST_SEED LAST_SEED [FILE...]

The files, such as an xls or ods workbook, are mutated in place of the built-in samples.
"""

import datetime
import gzip
import io
import random
import sys
import tempfile
import traceback
import warnings
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import scipy.io
import scipy.sparse
import xlsxwriter

from bpnn import BpnnError
from bpnn.tables import blocks, memory_needed, read, read_blocks, write_with
from bpnn.tables.formats import chunking

WORDS = [
    *'\n\n\n\r,,;;\t|  ""#%.-()$:/\0\x1a\x0c\xa0\ufeff\u2028，²٣１好é',
    *["\r\n", ",,,\n", "\n\n", "Total", "Mean", "Subtotal", "NA", "inf", "nan", "true", "sep=", "Note: x\n"],
    *[
        "1,234",
        "1.234",
        "1e999",
        "1e308",
        "9" * 19,
        "9" * 400,
        "0x1F",
        "-0",
        "12 kg",
        "5%",
        "20240131",
        "45322",
    ],
    *[
        "1/2/2024",
        "13/1/24",
        "0000-01-01",
        "9999-12-31 23:59:60",
        "2024-01-31T25:00+01",
        "1 Jan 2024 1:00 pm",
    ],
    *["@data\n", "@attribute z {}\n", "{0 1, 99 2}\n", "'", "date", "x,n,city,day\n", "x" * 5000, "," * 300],
]
NUMBERS = [
    b"0",
    b"-1",
    b"1e999",
    b"nan",
    b"4294967295",
    b"99999999",
    b"1048576",
    b"XFD",
    b"ZZZZZZ",
    b"s",
    b"e",
]
OPTIONS = [
    *[{}] * 8,
    *({"header": header} for header in (True, False)),
    *({"encoding": name} for name in ("utf-16", "utf-7", "gbk", "latin-1", "hex", "utf-32", "idna")),
    *({"kinds": {name: kind}} for name in ("1", "2", "3", "4") for kind in ("number", "date", "text")),
    {"decimal": ","},
    {"date_order": "ymd"},
    {"sheet": "²"},
    {
        "kinds": {"²": "text", "city": "text"},
        "labels": {"city": ["OSLO"]},
        "formats": {"day": "mdy", "x": ",;"},
    },
]


def samples():
    rng, n = np.random.default_rng(0), 40
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(i) for i in range(n)]
    frame = pd.DataFrame(
        {
            "x": rng.normal(0, 9, n).round(2),
            "n": rng.integers(0, 99, n),
            "city": ["Oslo", "Lima"] * 20,
            "day": days,
        }
    )
    clean, rows = frame.to_csv(index=False), frame.to_csv(index=False, header=False)
    dated = frame.assign(day=[f"{day:%d/%m/%Y}" for day in days], n=frame.n.astype(str) + "%")
    names = "x real", "n integer", "city {Oslo,Lima}", "day date"
    texts = [
        *(
            clean,
            rows,
            frame.to_csv(quoting=1),
            frame.to_string(),
            frame.to_csv(sep=" "),
            frame.x.to_csv(index=False),
        ),
        "Trials\n\n" + dated.to_csv(index=False, sep=";", decimal=",") + "Total;7;;\nSource: ours\n",
        frame.assign(city=['a\n"b", c', "d"] * 20).to_csv(index=False, sep="\t"),
        "@relation r\n" + "".join(f"@attribute {name}\n" for name in names) + "@data\n" + rows,
    ]
    found = [text.encode() for text in texts]

    def saved(save):
        save(file := io.BytesIO())
        found.append(file.getvalue())

    def workbook(file):
        with xlsxwriter.Workbook(file, {"default_date_format": "d/m/yy", "in_memory": True}) as book:
            book.set_properties({"created": datetime.datetime(2024, 1, 1)})
            sheet = book.add_worksheet()
            sheet.merge_range(1, 2, 2, 2, "Oslo")
            for i, row in enumerate([frame.columns, *frame[:12].to_numpy().tolist()]):
                sheet.write_row(i, 0, row)

    saved(workbook)
    stored = frame.astype({"city": "category"}).assign(
        wait=pd.to_timedelta(frame.n, "s"), ok=frame.x > 0, at=pd.to_datetime(days, utc=True), raw=b"\xff"
    )
    saved(lambda file: stored.set_index("n").to_parquet(file, compression=None, row_group_size=25))
    saved(lambda file: pyarrow.parquet.write_table(pa.table(frame.to_dict("list")), file, store_schema=False))
    matrices = {
        "P": rng.normal(size=(3, 9)),
        "T": scipy.sparse.eye_array(9, 1).tocsc(),
        "s": {"c": ["ab"] * 9},
    }
    saved(lambda file: scipy.io.savemat(file, matrices | {"names": np.array(["a"] * 9, object)}))
    found[-1] = b"MATLAB 5.0 MAT-file".ljust(116) + found[-1][116:]  # in place of today's date
    saved(lambda file: scipy.io.savemat(file, {"P": matrices["P"]}, format="4"))
    return found


def mutated(data, rng):
    if data.startswith(b"PK") and rng.random() < 0.8:  # or nearly all would stop at the checksum
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
            names = old.namelist()
            chosen = rng.choice(names + [name for name in names if "sheet" in name or "content" in name] * 9)
            for name in names:
                new.writestr(name, mutated(old.read(name), rng) if name == chosen else old.read(name))
        return file.getvalue()
    data, is_text = bytearray(data), b"\0" not in data
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        at = rng.randrange(len(data) + 1) if rng.random() < 0.8 else rng.choice([0, len(data)])
        end, way = at + rng.choice([0, 1, 1, 2, 4, 30]), rng.random()
        if not is_text and way < 0.9:
            size = rng.choice([1, 1, 1, 2, 4])
            data[at : at + size] = rng.choice(
                [rng.randbytes(size), bytes(size), b"\xff" * size, b"\x7f" * size]
            )
        elif data.startswith(b"<") and way < 0.8:
            at = max(data.find(rng.choice([b'="', b"<v>", b' r="']), at), 0)
            at = data.find(b">" if data[at : at + 1] == b"<" else b'"', at) + rng.choice([1, 1, 2])
            data[at : at + rng.choice([0, 1, 2])] = rng.choice(NUMBERS)
        elif way < 0.7:
            data[at:end] = rng.choice(WORDS).encode()
        elif way < 0.8:  # a whole column or kind of sign at once
            data = data.replace(
                rng.choice([b",", b".", b"\n", b"Oslo", b"-", b"1"]), rng.choice(WORDS[:-2]).encode()
            )
        elif way < 0.9:
            data[at:at] = data[rng.randrange(at + 1) :][:200] * rng.choice([1, 9])
        else:
            del data[at : rng.choice([end, len(data)])]
    return bytes(data)


def case(seed, originals):
    rng = random.Random(seed)
    data, way = mutated(rng.choice(originals), rng), rng.random()
    if way < 0.08:
        data = gzip.compress(data, mtime=0)
    elif way < 0.12 and b"\0" not in data:
        data = data.decode(errors="replace").encode(rng.choice(["utf-16", "gb18030", "cp1252"]), "replace")
    return mutated(data, rng) if way < 0.02 else data, rng.choice(OPTIONS)


def exercise(path, options, out):
    """Return the frame that each reader gave, or None where it refused."""
    frames = []
    for reader in (lambda: [read(path, **options)], lambda: list(read_blocks(path, **options))):
        try:
            tables = reader()
            assert all(len(table.frame) and table.kinds == tables[0].kinds for table in tables)
            write_with([(table, pd.DataFrame({"y": range(len(table.frame))})) for table in tables], out)
            tables[-1].check()
            frames.append(pd.concat([table.frame for table in tables]))
        except BpnnError:
            frames.append(None)
    memory_needed(path)
    return frames


def run(seeds, originals):
    """Return how many cases gave a table, and the faults by seed."""
    n_read, faults = 0, {}
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(blocks, "BLOCK_BYTES", 200),
        mock.patch.multiple(chunking, HEAD_ROWS=12, TAIL_ROWS=4),
        warnings.catch_warnings(action="error"),
    ):
        for seed in seeds:
            data, options = case(seed, originals)
            (path := Path(folder, "table.mat" if b"\0" in data[:4] else "table")).write_bytes(data)
            if seed % 5 == 0:  # one of a folder's files, beside one that may or may not be like it
                parts = Path(folder, str(seed))
                for key, content in (("k=1", case(seed + seed % 2, originals)[0]), ("k=%FF", data)):
                    (parts / key).mkdir(parents=True)
                    (parts / key / path.name).write_bytes(content)
                path = parts
            try:
                out = Path(folder, "out" + (".csv", ".csv", ".parquet", ".xlsx")[seed % 4])
                n_read += exercise(path, options, out)[0] is not None
            except KeyboardInterrupt:
                raise
            except BaseException:  # a panic in a library written in Rust is no Exception
                faults[seed] = traceback.format_exc()
    return n_read, faults


if __name__ == "__main__":
    first, last, *files = sys.argv[1:]
    n_read, faults = run(
        range(int(first), int(last)), [Path(file).read_bytes() for file in files] or samples()
    )
    print(*(f"Seed {seed}: {fault}" for seed, fault in faults.items()), f"{n_read} gave a table.", sep="\n")
    sys.exit(bool(faults))
