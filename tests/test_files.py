"""Messy files give the table that the clean file gives, or a message that names the cause."""

import csv
import datetime
import gzip
import io
import pickle
import warnings

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from riata.errors import DataWarning
from riata.tables.files import (
    ReadOptions,
    TableFiles,
    find_files,
    join_samples,
    open_with_samples,
    parquet,
    read_table,
    text,
    write_table,
)

pytestmark = pytest.mark.filterwarnings("ignore::riata.errors.DataWarning")


def houses(n=40):
    rng = np.random.default_rng(0)
    area = rng.uniform(30, 3000, n).round(2).tolist()
    area[5] = None
    return pl.DataFrame(
        {
            "cidade": rng.choice(["São Paulo", "Rio, RJ", "None"], n),
            "cep": rng.choice(["01310", "20040"], n),
            "área": area,
            "saldo": rng.normal(0, 5, n).round(3),
            "jardim": rng.random(n) < 0.5,
            "dia": [datetime.datetime(2020, 1, 1) + datetime.timedelta(9 * i) for i in range(n)],
            "preço": rng.integers(100, 900, n) * 1000.0,
        }
    )


def render(frame, delimiter=",", number=repr, day="%Y-%m-%d", missing="", pad="", **dialect):
    def cell(value):
        if isinstance(value, datetime.datetime):
            return value.strftime(day)
        return missing if value is None else number(value) if type(value) is float else str(value)

    out = io.StringIO()
    rows = [[pad + cell(value) + pad for value in row] for row in [frame.columns, *frame.rows()]]
    csv.writer(out, delimiter=delimiter, lineterminator="\n", **dialect).writerows(rows)
    return out.getvalue()


def brazilian(value):
    return f"{value:,}".removesuffix(".0").translate(str.maketrans(",.", ".,"))


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ReadOptions(**options))

    return read


HOUSES = houses()
CLEAN = render(HOUSES)
HEADER, BODY = CLEAN.split("\n", 1)
FORMS = {
    "clean": CLEAN,
    "tabs": render(HOUSES, "\t"),
    "decimal commas": render(HOUSES, ";", lambda x: repr(x).replace(".", ",")),
    "thousands points": render(HOUSES, ";", brazilian),
    "quoted decimal commas": render(HOUSES, ",", brazilian),
    "thousands commas": render(HOUSES, number="{:,}".format),
    "thousands spaces": render(HOUSES, ";", lambda x: brazilian(x).replace(".", "\u00a0")),
    "currency": render(HOUSES, ";", lambda x: "R$ " + brazilian(x)),
    "brackets": render(HOUSES, number=lambda x: f"({-x})" if x < 0 else repr(x)),
    "minus sign": render(HOUSES, number=lambda x: repr(x).replace("-", "\u2212")),
    "all quoted": render(HOUSES, quoting=csv.QUOTE_ALL),
    "padded": render(HOUSES, pad="  "),
    "padded quotes": render(HOUSES, ";", quoting=csv.QUOTE_ALL).replace(";", " ; "),
    "day first": render(HOUSES, day="%d/%m/%Y"),
    "month first": render(HOUSES, day="%m/%d/%y %H:%M"),
    "month names": render(HOUSES, day="%d %b %Y"),
    "chinese dates": render(HOUSES, day="%Y年%m月%d日"),
    **{f"missing {w}": render(HOUSES, missing=w) for w in ["NA", "nan", "None", "-", "#N/A", " ?"]},
    **{name: CLEAN.encode(name) for name in ["utf-8-sig", "cp1252", "utf-16", "utf-16-le"]},
    "decomposed accents": CLEAN.replace("ã", "a\u0303").replace("á", "a\u0301"),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Vendas de 2020,,,,,,\n,,,,,,\n" + CLEAN,
    "details": "# made: 2020\nBy,Someone\n\n" + CLEAN,
    "groups": "Where,Where,Size,Size,Size,Sale,Sale\n" + CLEAN,
    "units": f"{HEADER}\n,,m²,R$,,,R$\n{BODY}",
    "blank rows": CLEAN.replace("\nNone", "\n\n  \n,,,,,,\nNone") + ",,,,,,\n\n",
    "footer": CLEAN + "Total,,1,2,,,3\n\nFonte: cartório\n",
    "total in a later column": CLEAN + "2020,Total,1,2,,,3\n",
    "total among numbers": CLEAN + "all,1,2,TOTAL:,True,2020-01-01,3\n",
    "total beside the table": CLEAN + ",,1,2,,,3,Total\n",
    "total and average": CLEAN + "Total,,1,2,,,3\nAverage,,1,2,,,3\n",
    "note in a sheet": CLEAN + ",,,,,,\nSource: the 2020 survey,,,,,,\n",
    "NUL padding": CLEAN.replace("Paulo", "Paulo\0", 1),
    "closing delimiter": CLEAN.replace("\n", ",\n"),
    "closing delimiter in rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("piece", [text.PIECE_BYTES, 700])
def test_forms_of_one_table(read, monkeypatch, form, piece):
    monkeypatch.setattr(text, "PIECE_BYTES", piece)
    assert_frame_equal(read(FORMS[form]), HOUSES, check_exact=True)


def sales(n):
    rng = np.random.default_rng(0)
    shops = rng.choice(["north", "south"], n)
    return pl.DataFrame({"x": rng.normal(size=n), "shop": shops, "y": rng.uniform(1, 9, n)})


@pytest.mark.parametrize("label", ["Total", "Grand total", "Total (all shops)", "2020 total"])
@pytest.mark.parametrize("n", [5, 5000])
def test_a_full_row_of_totals_is_known_by_its_sums(read, label, n):
    frame = sales(n)
    with pytest.warns(DataWarning, match="below the table is left out"):
        found = read(f"{render(frame)}{frame['x'].sum():.2f},{label},{frame['y'].sum():.2f}\n")
    assert_frame_equal(found, frame)


def test_totals_in_a_workbook(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    frame, book = sales(30), openpyxl.Workbook()
    for row in [frame.columns, *frame.rows(), [frame["x"].sum(), "Total", frame["y"].sum()]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert_frame_equal(read_table(tmp_path / "t.xlsx"), frame)


@pytest.mark.parametrize("target", ["Sale Price", "sale_price", "shop"])
def test_a_cover_and_a_codebook_come_before_the_data(tmp_path, target):
    openpyxl = pytest.importorskip("openpyxl")
    frame, book = sales(30).rename({"y": "Sale Price"}), openpyxl.Workbook()
    sheets = {
        "Codebook": [["column", "variable"], *enumerate(frame.columns)],
        "Data": [["Title"], [], frame.columns, *frame.rows()],
    }
    book.active.append(["About these data"])
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    found = read_table(tmp_path / "t.xlsx", ReadOptions(required=[target]))
    assert_frame_equal(found, frame.rename({"Sale Price": found.columns[-1]}))
    with pytest.raises(ValueError, match=r"no column 'cost'.*in the sheet 'Sheet' \(--sheet"):
        read_table(tmp_path / "t.xlsx", ReadOptions(required=["cost"]))


def test_a_level_called_total_is_data(read):
    with pytest.warns(DataWarning, match="'Total' at the table's end is read as data"):
        assert read(render(sales(30)) + "0.5,Total,4\n").row(-1) == (0.5, "Total", 4)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert read(render(sales(30)) + "0.5,Average,4\n").height == 31
        # Sorted by its level, which the first rows do not show.
        assert read(render(sales(5000)["shop", "y"]) + "Total,4\nTotal,5\n").height == 5002


def test_gzip_and_parquet(read, tmp_path):
    assert_frame_equal(read(gzip.compress(FORMS["utf-16"]), "T.CSV.GZ"), HOUSES)
    stored = HOUSES.cast({"cidade": pl.Categorical, "preço": pl.Int32, "dia": pl.Date})
    stored.write_parquet(tmp_path / "t [1].parquet")
    assert_frame_equal(read_table(tmp_path / "t [1].parquet"), HOUSES)


def test_workbook_keeps_every_digit(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    frame = HOUSES.with_columns(tiny=pl.col("saldo") * 1e-12 / 7, three=pl.lit(1.234))
    book = openpyxl.Workbook()
    for row in [["Title"], [], frame.columns, *frame.rows()]:
        book.active.append(row)
    book.create_sheet("Notes").append(["typed"])
    book["Notes"].append(["215.125"])
    book.save(tmp_path / "t.xlsx")
    assert_frame_equal(read_table(tmp_path / "t.xlsx"), frame, rel_tol=1e-15, abs_tol=0)
    later = read_table(tmp_path / "t.xlsx", ReadOptions(required=["typed"], decimal=","))
    assert later["typed"].to_list() == [215_125]
    with pytest.raises(ValueError, match="no sheet 'Data'; it has 'Sheet', 'Notes'"):
        read_table(tmp_path / "t.xlsx", ReadOptions(sheet="Data"))


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("situação", "cp1252"), ("m²", "cp1252"), ("价格", "gbk"), ("楼层", "gbk"), ("价格", "utf-8")],
)
def test_one_foreign_word_far_down(read, word, encoding):
    frame = read(("a,b\n" + "1.5,x\n" * 300_000 + f"2,{word}\n").encode(encoding))
    assert frame.row(-1) == (2, word)


def test_thousands_or_decimals(read):
    content = "x;y\n1;215.000\n2;105.500\n"
    with pytest.raises(ValueError, match=r"line 2: column 'y' holds '215.000'.*--decimal"):
        read(content)
    assert read(content, decimal=",")["y"].to_list() == [215_000, 105_500]
    assert read(content, decimal=".")["y"].to_list() == [215, 105.5]
    assert read(content, usual_decimals={";": ","})["y"].to_list() == [215_000, 105_500]
    assert read(content.replace(";", ","))["y"].to_list() == [215, 105.5]
    with pytest.warns(DataWarning, match="read as thousands"):
        assert read(content + "2,5;1\n")["y"].to_list() == [215_000, 105_500, 1]


def test_what_comes_far_down_still_counts(read):
    rows = "7;20040;3\n25;20040;4\n" * 10_000
    frame = read(f"a;zip;c\n{rows}1.234;01310;0,5\n")
    assert frame.row(-1) == (1234, "01310", 0.5)
    with pytest.raises(ValueError, match=r"line 20002.*ambiguous"):
        read(f"a;zip;c\n{rows}1.234;20040;5\n")
    words = "".join(f"w{i};20040;1\n" for i in range(30_000))
    assert read(f"a;zip;c\n{rows}{words}")["a"].gather([0, -1]).to_list() == ["7", "w29999"]


def test_stray_words(read):
    content = render(HOUSES, missing="about 50")
    with pytest.raises(ValueError, match=r"line 7: column 'área' holds 'about 50'.*--missing"):
        read(content)
    assert_frame_equal(read(content, missing=["about 50"]), HOUSES)
    with pytest.warns(DataWarning, match="1 such cells are read as missing"):
        assert_frame_equal(read(content, lenient=["área"]), HOUSES)
    assert_frame_equal(read(content, drop=["área"]), HOUSES.drop("área"))
    with pytest.raises(ValueError, match="<LOD"):
        read("a,b\n" + "".join(f"{i}.5,1\n<LOD,2\n<LOD,3\n" for i in range(30)))
    assert read("a,b\n1,1\n2,1\n3+,1\n3+,2\n")["a"].to_list() == ["1", "2", "3+", "3+"]


def test_given_types_hold_for_one_row(read):
    options = {"categorical": ["a", "b"], "numeric": ["c", "d"], "verbatim": ["e"]}
    assert read("A,b,c,d,e\n120.0,None,007,None,NA\n", **options).row(0, named=True) == {
        **{"a": "120", "b": "None", "c": 7, "d": None, "e": "NA"}
    }
    assert read("a,b\n-999,NA\n1.5,EU\n", missing=["-999"], not_missing=["NA"]).row(0) == (
        None,
        "NA",
    )


def test_row_names_from_r(read):
    for content in ['"","x","y"\n"a",1,2\n"b",3,4\n', "x\ty\na\t1\t2\nb\t3\t4\n"]:
        assert read(content).to_dict(as_series=False) == {"": ["a", "b"], "x": [1, 3], "y": [2, 4]}


def test_quotes_and_line_breaks_in_cells(read, monkeypatch):
    monkeypatch.setattr(text, "PIECE_BYTES", 50)
    frame = read("a,b\n" + '1,"two\nlines, ""quoted"""\n' * 20)
    assert frame["b"].to_list() == ['two\nlines, "quoted"'] * 20
    assert read('a,b\n1,5" pipe\n2,x\n3,6" pipe\n')["b"].to_list() == ['5" pipe', "x", '6" pipe']


def test_empty_rows_can_keep_their_place(read):
    frame = read("a,b\n1,2\n,\n\n3,4\n,\n", keep_empty_rows=True)
    assert frame["a"].to_list() == [1, None, 3]
    assert read("a,b\n1,2\nNA,NA\n3,4\n")["a"].to_list() == [1, None, 3]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "empty"),
        ("a,b\n", "t.csv", "no rows"),
        ("x\n1,5\n2,5\n", "t.csv", "--delimiter ';'"),
        ("a,b,a\n1,2,3\n", "t.csv", "several columns are named 'a'"),
        (CLEAN[:-30], "t.csv", "line 41 has"),
        (CLEAN + "Rio", "t.csv", "line 42 has 1 cells"),
        (CLEAN + '1,2,3,4,5,6,"7\n', "t.csv", "line 42: a quoted cell is not closed"),
        ("a,b,c\n1,2,3\n1,2\n1,2,3\n", "t.csv", "line 3 has 2 cells where the header has 3"),
        ("a,b,c\n1,2,3\n1,2,3,4\n1,2,3\n", "t.csv", "line 3 has 4 cells"),
        (gzip.compress(CLEAN.encode())[:-20], "t.csv.gz", "ended before"),
        (b"PAR1 and no more", "t.parquet", "Parquet"),
        (b"PK and no more", "t.xlsx", "workbook"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_damage_is_named(read, content, name, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        read(content, name)


def test_names_match_across_spellings_only_without_doubt(read):
    assert read("at_bat,y\n1,2\n", columns=["AtBat"]).columns == ["AtBat"]
    for header in ("x_1_1,y", "X11,x 11"):
        with pytest.raises(ValueError, match="no column 'x11'"):
            read(f"{header}\n1,2\n", columns=["x11"])


def test_a_misspelt_column_suggests_the_near_one(read):
    with pytest.raises(ValueError, match=r"no column 'Sadlo'; did you mean 'saldo'\?"):
        read(CLEAN, required=["Sadlo"])


def test_dates_that_order_rows_must_be_clear(read):
    content = "day,y\n01/02/2024,1\n02/01/2024,2\n"
    with pytest.raises(ValueError, match="--date-order"):
        read(content, ordered=["day"])
    assert read(content, ordered=["day"], date_order="mdy")["day"].dt.month().to_list() == [1, 2]


@pytest.mark.parametrize("rows", [None, 1, 7])
def test_batches_and_pieces_equal_the_whole(tmp_path, monkeypatch, rows):
    monkeypatch.setattr(parquet, "BLOCK_CELLS", 50)
    (tmp_path / "a.csv").write_text(render(HOUSES[:10]), "utf-8")
    (tmp_path / "b.tsv").write_text(render(HOUSES[10:20, ::-1], "\t"), "utf-8")
    HOUSES[20:].write_parquet(tmp_path / "c.parquet", row_group_size=8)
    (tmp_path / "_SUCCESS").touch()
    files = TableFiles(find_files(tmp_path))
    assert files.schema == HOUSES.schema
    assert_frame_equal(pl.concat(files.batches(rows)), HOUSES)
    assert_frame_equal(
        pl.concat(pickle.loads(pickle.dumps(p))() for _, p in files.pieces_by_file()), HOUSES
    )
    assert_frame_equal(read_table(tmp_path / "*sv"), HOUSES[:20])


@pytest.mark.parametrize("second", ["x,z\n1,2\n", "x,y\n1,a\n2,b\n3,c\n"])
def test_a_changed_schema_names_the_file(tmp_path, second):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    (tmp_path / "b.csv").write_text(second)
    with pytest.raises(ValueError, match=r"b\.csv: .*'y'"):
        read_table(tmp_path)


def test_genes_in_rows_with_a_sample_sheet(tmp_path):
    genes, sheet = tmp_path / "genes.tsv", tmp_path / "sheet.csv"
    genes.write_text(
        "gene\tabout\t01\t02\t03\nTP53\tp\t1.5\t2\t3\nMYC\tq\t4\tNA\t6\nMYC\tr\t7\t8\t9\n"
    )
    sheet.write_text("Id,status\n03,ill\n01,well\n09,ill\n")

    def join():
        options = ReadOptions(transpose=True, required=["status"])
        return join_samples(*open_with_samples([genes], sheet, "id", options), "id")

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert join().to_dict(as_series=False) == {
            "id": ["01", "02", "03"],
            "TP53": [1.5, 2, 3],
            "MYC": [4, None, 6],
            "MYC (2)": [7, 8, 9],
            "status": ["well", None, "ill"],
        }
    named = [str(notice.message).split(": ")[-1] for notice in caught]
    assert named == ["'MYC'", "'about'", "'02'", "'09'"]
    sheet.write_text("id,status\n03,ill\n03,well\n")
    with pytest.raises(ValueError, match="these repeat: '03'"):
        join()


def test_written_text_is_no_formula(tmp_path):
    frame = pl.DataFrame({"=id": ["=1+1", "@a", "-a", "-1", "+", "007"], "x": [-0.1] * 6})
    write_table([frame[:2], frame[2:]], tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["'=id", "'=1+1", "'@a", "'-a", "-1", "+", "007"]
    assert {row[1] for row in rows[1:]} == {"-0.1"}


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def frames():
        yield HOUSES
        raise ValueError("damaged")

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(ValueError, match="damaged"):
        write_table(frames(), tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_ames(shared_data):
    ames = read_table(shared_data / "ames.csv")
    assert ames.shape == (2930, 82)
    assert (ames["Mas Vnr Type"] == "None").sum() == 1752
    assert ames["Mas Vnr Type"].null_count() == 23
    assert ames["MS SubClass"][0] == "020"
