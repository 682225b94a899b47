"""Each form of file, made from one small table, gives the same trials as the table."""

import csv
import json
import subprocess
import sys

import pandas as pd
import pyreadstat
import pytest
import rdata

from rtstan.errors import InputError
from rtstan.trials import limits


def text(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def in_ms(table, spell):
    return table.assign(rt=[spell(round(1000 * rt)) for rt in table["rt"]])


def for_r(table):
    return table.astype(dict.fromkeys(["id", "cue", "side", "key"], "string[python]"))


def with_instructions(table, missing):
    blank = pd.DataFrame({"id": ["007"], "text": ["Press a key,\nthen wait"]})
    return text(pd.concat([blank, table[:7], blank, table[7:], blank]), na_rep=missing)


TEXTS = {
    "commas": text,
    "tabs": lambda t: text(t, sep="\t"),
    "semicolons": lambda t: text(t, sep=";"),
    "bars": lambda t: text(t, sep="|"),
    "spaces": lambda t: text(t, sep=" ").replace("7 ", "7    "),
    "decimal comma": lambda t: text(t, sep=";", decimal=","),
    "decimal comma, tabs": lambda t: text(t, sep="\t", decimal=","),
    "decimal comma, quoted": lambda t: text(t, decimal=","),
    "all quoted": lambda t: text(t, quoting=csv.QUOTE_ALL),
    "padded": lambda t: text(t).replace(",", " , "),
    "crlf": lambda t: text(t).replace("\n", "\r\n"),
    "doubled cr": lambda t: text(t).replace("\n", "\r\r\n"),
    "trailing separators": lambda t: text(t).replace("\n", ",\n").replace("rt,\n", "rt\n"),
    "titles": lambda t: "Export of rt, by id\n\nDate;today\n" + text(t),
    "excel hint": lambda t: "sep=;\n" + text(t, sep=";"),
    "blank lines": lambda t: text(t).replace("\n", "\n\n") + ",,,\n",
    "repeated header": lambda t: text(t[:20]) + text(t[20:]),
    "index column": lambda t: t.to_csv(),
    "capital RT": lambda t: text(t.rename(columns={"rt": "RT"})),
    "ms": lambda t: text(in_ms(t, str)),
    "ms, 1,234": lambda t: text(in_ms(t, "{:,}".format)),
    "ms, 1.234": lambda t: text(
        in_ms(t, lambda x: f"{x:,}".replace(",", ".")), sep=";", decimal=","
    ),
    "commented header": lambda t: "# made by hand\n# " + text(t),
    "long log first": lambda t: "0.1\tkey pressed\n" * 300 + text(t, sep="\t"),
    "odd spaces": lambda t: (
        text(t).replace("no cue", "no\u00a0cue", 3).replace("rt", "rt\u00a0", 1)
    ),
    "ms, 1 234": lambda t: text(in_ms(t, lambda x: f"{x:,}".replace(",", "\u00a0"))),
    "lists": lambda t: text(t.assign(rt=[[x] for x in t["rt"]], key=[[x] for x in t["key"]])),
    "case and spaces": lambda t: text(
        t.assign(key=t["key"].mask(t.index % 7 == 0, t["key"].str.upper() + " "))
    ).replace("no cue", " No Cue", 2),
    **{
        f"instructions with {missing!r}": lambda t, missing=missing: with_instructions(t, missing)
        for missing in ("", "None", "null", "NA", ".", "NaN", "[]")
    },
}
FILES = {
    "a.xlsx": lambda t, path: t.to_excel(path, index=False),
    "titled.xlsx": lambda t, path: t.to_excel(path, index=False, startrow=3, startcol=1),
    "a.parquet": lambda t, path: t.to_parquet(path),
    "indexed.parquet": lambda t, path: t.set_index("id").to_parquet(path),
    "a.sav": lambda t, path: pyreadstat.write_sav(t, path),
    "a.json": lambda t, path: t.to_json(path, orient="records"),
    "columns.json": lambda t, path: t.to_json(path),
    "a.jsonl": lambda t, path: t.to_json(path, orient="records", lines=True),
    "jspsych.json": lambda t, path: path.write_text(json.dumps({"trials": t.to_dict("records")})),
    "a.rds": lambda t, path: rdata.write_rds(path, for_r(t)),
    "a.RData": lambda t, path: rdata.write_rda(path, {"trials": for_r(t), "scores": t[["ok"]]}),
    "json.txt": lambda t, path: path.write_text(
        t[:20].to_json(orient="records") + t[20:].to_json(orient="records")
    ),
    "a.csv.gz": lambda t, path: t.to_csv(path, index=False),
    "bom.csv": lambda t, path: t.to_csv(path, index=False, encoding="utf-8-sig"),
    "windows.csv": lambda t, path: t.to_csv(path, index=False, encoding="cp1252"),
    "eprime.txt": lambda t, path: path.write_text("a.emrg2\n" + text(t, sep="\t"), "utf-16"),
}


@pytest.mark.parametrize("form", TEXTS)
def test_forms_of_text(form, table, read, assert_same, tmp_path):
    path = tmp_path / "data.csv"
    path.write_bytes(TEXTS[form](table).encode())
    assert_same(read(path), read(table))


@pytest.mark.parametrize("name", FILES)
def test_kinds_of_file(name, table, read, assert_same, tmp_path):
    FILES[name](table, tmp_path / name)
    assert_same(read(tmp_path / name), read(table))


@pytest.mark.parametrize("how", ["folder", "glob", "list"])
def test_one_file_per_subject_with_different_columns(how, table, read, assert_same, tmp_path):
    table[:20].drop(columns="id").assign(extra=1).to_csv(tmp_path / "007.csv", index=False)
    table[20:].iloc[:, :0:-1].to_excel(tmp_path / "012.xlsx", index=False)
    (tmp_path / "README.txt").write_text("About the data")
    (tmp_path / "run.log").write_text("Started")
    source = {"folder": tmp_path, "glob": f"{tmp_path}/0*", "list": sorted(tmp_path.glob("0*"))}
    trials = read(source[how], subject="file_name")
    assert_same(trials, read(table))
    assert trials.table["extra"].isna().sum() == 20


def test_files_of_one_name_are_told_apart_by_folder(table, read, tmp_path):
    for name, part in table.groupby("id"):
        (tmp_path / name).mkdir()
        part.to_csv(tmp_path / name / "data.csv")
    (tmp_path / "participants.csv").write_text("id,age\n007,30\n012,41\n")
    assert read(tmp_path, subject="folder_name").subjects == ("007", "012")
    with pytest.raises(InputError, match="'data' would come from 2 different folders"):
        read(tmp_path / "*" / "*.csv", subject="file_name")


def test_rows_are_numbered_as_in_a_spreadsheet(table, read, tmp_path):
    table.loc[2, "rt"] = -1
    (tmp_path / "a.csv").write_text("Title\n\n" + text(table) + "012,café,0.5,left,le", "utf-8")
    aside = read(tmp_path / "a.csv", drop_unusable=True).set_aside
    assert aside[["row", "reason"]].to_numpy().tolist() == [
        [6, "RT of zero or less"],
        [44, "an incomplete last line"],
    ]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda t: "", "is empty"),
        (lambda t: text(t[:0]), "no trials"),
        (lambda t: text(t).replace(".", ","), "Row 2 .* more cells"),
        (lambda t: text(t).replace("no cue", '"no cue', 1), "Row 4 .* quotation mark"),
        (lambda t: text(t).replace("no cue", '"no cue', 2), "Row 4 .* quotation mark"),
        (lambda t: text(t).replace("contrast", "rt"), "2 different columns named 'rt'"),
        (lambda t: text(t[:20]) + text(t.iloc[20:, ::-1]), "second header"),
        (
            lambda t: text(
                t.assign(contrast=1, rt=[f"{x + 1:.3f}".replace(".", ",") for x in t["rt"]])
            ),
            "ambiguous",
        ),
        (lambda t: text(in_ms(t, lambda x: f"{x:,}".replace(",", "."))), "ambiguous.*--decimal"),
        (lambda t: text(t, header=False), "no header.*7 columns"),
        (lambda t: text(t[:9], header=False) + text(t[9:]), "rows like trials above its header"),
        (lambda t: text(t, sep=" ").replace(" 0.25", "", 1), "fewer cells"),
        (lambda t: "*** Header Start ***\nSubject: 1\n", "E-DataAid"),
    ],
)
def test_ambiguous_or_broken_text_is_refused(write, message, table, read, tmp_path):
    (tmp_path / "a.csv").write_text(write(table), "utf-8")
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize(
    "name", ["a.xlsx", "a.parquet", "a.sav", "a.json", "a.csv.gz", "a.psydat", "a.rds"]
)
def test_a_damaged_file_is_named(name, read, tmp_path):
    (tmp_path / name).write_text("not what the name says")
    with pytest.raises(InputError, match=name):
        read(tmp_path / name)


def test_rival_sheets_are_refused_but_a_cover_sheet_is_not(table, read, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"About": ["a study"]}).to_excel(book, sheet_name="cover")
        table.to_excel(book, sheet_name="raw")
    assert len(read(tmp_path / "a.xlsx")) == 40
    with pd.ExcelWriter(tmp_path / "a.xlsx", mode="a") as book:
        table[:30].to_excel(book, sheet_name="trimmed")
    with pytest.raises(InputError, match=r"several sheets \('raw', 'trimmed'\)"):
        read(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(rt=t["rt"] * 1000), "seconds for file .* milliseconds"),
        (lambda t: t, "is a copy"),
        (lambda t: t.rename(columns={"rt": "time"}), "no column 'rt'.*b.csv"),
    ],
)
def test_files_that_disagree_are_refused(change, message, table, read, tmp_path):
    table.to_csv(tmp_path / "a.csv")
    change(table).to_csv(tmp_path / "b.csv")
    with pytest.raises(InputError, match=message):
        read(tmp_path, subject="file_name")


def test_a_wrong_path_gets_the_nearest_right_one(table, read, tmp_path):
    table.to_csv(tmp_path / "stroop.csv")
    with pytest.raises(InputError, match=r"Did you mean 'stroop\.csv'"):
        read(tmp_path / "strop.csv")


@pytest.mark.parametrize("what", ["bytes", "rows", "columns", "cells"])
def test_limits(what, table, read, tmp_path, monkeypatch):
    table.to_csv(tmp_path / "a.csv")
    monkeypatch.setitem(limits.LIMITS, what, 5)
    with pytest.raises(InputError, match=f"{what} is past the limit of 5"):
        read(tmp_path / "a.csv")


def test_the_reader_imports_no_heavy_library():
    heavy = "{'scipy', 'plotnine', 'arviz_base', 'xarray', 'formulaic'}"
    code = f"import sys, rtstan.trials.overview; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
