"""Adds tablebase results to a Parquet data set, on one machine or on a Ray cluster.

    pip install 'ray[data]'
    python label_with_ray.py TABLES INPUT OUTPUT

Every node must find TABLES, so give a path that all of them have, or a URL. RAY_ADDRESS names the
cluster. Rows may come out in another order.
"""

from __future__ import annotations

import argparse

import pyarrow as pa
import ray.data

import syzring

# Without stated types, a batch that has no answer at all would get a schema of its own.
TYPES = {
    "wdl": pa.int8(),
    "dtz": pa.int16(),
    "category": pa.string(),
    "best_move": pa.string(),
    "error": pa.string(),
}


class Label:
    """Ray keeps one of these in each worker, so its cache lasts from batch to batch."""

    def __init__(self, tablebase: syzring.Tablebase, column: str, prefix: str) -> None:
        self.tablebase, self.column, self.prefix = tablebase, column, prefix

    def __call__(self, batch: pa.Table) -> pa.Table:
        labels = self.tablebase.probe_many(batch[self.column].to_pylist(), best_move=True)
        for name, values in labels.items():
            batch = batch.append_column(self.prefix + name, pa.array(values, TYPES[name]))
        return batch


def main() -> None:
    parser = argparse.ArgumentParser(description="Adds tablebase results to a Parquet data set.")
    parser.add_argument("tables", help="a folder or a URL")
    parser.add_argument("input", help="a Parquet file, or a folder of them")
    parser.add_argument("output", help="a new folder")
    parser.add_argument("--column", default="fen", help="the column of FENs (default: fen)")
    parser.add_argument("--prefix", default="", help="goes before the names of the new columns")
    parser.add_argument("--workers", type=int, default=1, help="each has up to four threads")
    arguments = parser.parse_args()

    tablebase = syzring.open_tablebase(arguments.tables)
    if tablebase.max_pieces == 0:
        parser.error(f"{arguments.tables} has no tables")
    positions = ray.data.read_parquet(arguments.input)
    columns = positions.columns() or []
    if arguments.column not in columns:
        parser.error(f"the input has no column {arguments.column}, only {', '.join(columns)}")
    if taken := [name for name in TYPES if arguments.prefix + name in columns]:
        parser.error(f"the input already has {', '.join(taken)}: give a --prefix")

    labelled = positions.map_batches(
        Label,
        fn_constructor_args=(tablebase, arguments.column, arguments.prefix),
        batch_format="pyarrow",
        batch_size=16_384,
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
    )
    labelled.write_parquet(arguments.output, mode=ray.data.SaveMode.ERROR)


if __name__ == "__main__":
    main()
