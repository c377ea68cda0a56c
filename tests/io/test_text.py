import numpy as np
import pytest
from support.files import rewritten

from pccodec import io
from pccodec.cloud.metadata_bytes import pack_metadata
from pccodec.cloud.points import PointCloud
from pccodec.errors import InputError


@pytest.fixture
def read(tmp_path):
    def from_text(text):
        (tmp_path / "in.csv").write_bytes(text.encode())
        return io.read(tmp_path / "in.csv")

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        "1.5 7027198.37 3\n4 5 -6",
        "  1.5\t7027198.37   3 \r\r4 5 -6\r",
        "\ufeffx,y,z\r\n1.5, 7027198.37, 3\r\n,,\r\n4,5,-6\r\n",
        '"X";"Y";"Z";\n"1.5";"7027198.37";"3";\n\n4;5;-6;\n',
        "sep=;\nx;y;z\n1,5;7027198,37;3\n4;5;-6\n",
        "1,5 7027198,37 3\n4 5 -6\n",
        "//X,Y,Z\n2\n1.5,7027198.37,3\n4,5,-6\n",
        "2\n1.5 7027198.37 3\n4 5 -6\n",
        "Site survey,,\n\nZ (m),Easting,Northing\n3,1.5,7027198.37\n-6,4,5\n",
        "# x y z are metres\n1.5,7027198.37,3\n# second scan\n4,5,-6\n",
    ],
)
def test_the_same_points_however_they_were_saved(read, text):
    cloud = read(text)
    assert cloud.xyz.tolist() == [[1.5, 7027198.37, 3], [4, 5, -6]]
    assert not cloud.fields


def test_a_csv_comes_back_as_it_was(read, tmp_path):
    text = (
        "# levelled\nid,Easting,Northing,Height,kind,GPS time,stamp\n"
        '1,0.1,2.5,3.0,"oak, ""old""\n\ntree",nan,1700000000123456789\n300,4.0,5.0,6.0,Größe,1e-20,1\n'
    )
    io.write(tmp_path / "out.csv", read(text))
    assert (tmp_path / "out.csv").read_bytes() == text.encode()


def test_types_follow_the_text(read):
    cloud = read("1 2 3 255 -1 1.0 1700000000123456789\n4 5 6 0 7 2.0 0\n")
    assert cloud.xyz.dtype == np.int32
    assert [values.dtype for values in cloud.fields.values()] == [np.uint8, np.int32, np.float64, np.int64]
    assert cloud.fields["column_7"][0] == 1700000000123456789


@pytest.mark.parametrize(("name", "text"), [("a.xyz", "1.5 2.0 3.25\n"), ("a.csv", "x,y,z,n\n1,2,3,0.5\n")])
def test_a_plain_file_has_no_metadata(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert pack_metadata(io.read(tmp_path / name).metadata) == b""


@pytest.mark.parametrize("header", ["", "x,y,z\n"])
def test_gaps_are_nan_even_in_the_first_row(read, header):
    np.testing.assert_equal(read(f"{header}1,,3\n4,5,6\n7,NA,9\n").xyz, [[1, np.nan, 3], [4, 5, 6], [7, np.nan, 9]])


def test_xyz_output_suits_loadtxt_and_keeps_names(tmp_path):
    io.write(tmp_path / "out.xyz", PointCloud(np.float32([[0.1, 2, 3]]), {"n": [[4, 5]], "GPS time": [6]}))
    assert np.loadtxt(tmp_path / "out.xyz").tolist() == [0.1, 2, 3, 4, 5, 6]
    assert list(io.read(tmp_path / "out.xyz").fields) == ["n_0", "n_1", "GPS time"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3\n\n4 5\n", "line 3 has 2 values"),
        ("4 5\n1 2 3\n", "line 1 has 2 values"),
        ("x,y,z\n1,2,3,4\n", "line 2 has 4 values"),
        ("x,y,z\n1,2,3\nTotal,2,3\n", "line 3: the coordinate 'Total'"),
        ("#DIV/0!,2,3\n4,5,6\n", "line 1: the coordinate '#DIV/0!'"),
        ('x,y,z\n"1,234",2,3\n', "line 2: the coordinate '1,234'"),
        ("x;y;z\n1.5;2;3\n1,234;2;3\n", "line 3: the coordinate '1,234'"),
        ("id,u,v,w\n1,2,3,4\n", "name the coordinates"),
        ("x,y,z,a,a\n1,2,3,4,5\n", "two columns"),
        ("1 2\n3 4\n", "no line has three numbers"),
    ],
)
def test_faults_name_their_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "x,y,z\n1.5,2,3\n,,\n,,\n4.5,5,6\n,,\n"),
        ("a.csv", "x,y,z,code\n1.5,2,3,007\n2.5,2,3,12\n"),
        ("a.csv", "x,y,z,code\n1.5,2,3,1.9\n2.5,2,3,1.10\n3.5,2,3,1.11\n"),
        ("a.csv", "x,y,z,t,n\n1.5,2,3,1700000000123456789,NA\n2.5,2,3,,4\n"),
        ("a.csv", "x,y,z,t\n1.5,2,3,1700000000.123456789\n"),
        ("a.csv", 'Site;;;;\r\n"X";;"Y";"Z";\r\n1,50;;2,00;3,25;\r\n# moved\r\n4,00;;5,10;6,00;\r\n'),
        ("a.txt", "//X,Y,Z,Intensity\n2\n1.500,2.000,3.000,0.10\n1.250,2.000,3.000,0.25\n"),
        ("a.txt", "1.000000000000000056e-01 2.500000000000000000e+00 -3.000000000000000000e+00\n"),
        ("a.xyz", '1.5 2 3 tree\n2.5 2 3 "lamp post"\n3.5 2 3 ""\n'),
        ("a.pts", "2\n1.5 2.5 3.5 -100 1 2 3\n1.5 2.5 4.5 -100 1 2 3\n0\n1\n5.5 2.5 3.5 -100 1 2 3\n"),
    ],
)
def test_rows_and_their_spelling_come_back(tmp_path, name, text):
    assert rewritten(tmp_path / name, text.encode()).decode() == text


def test_codes_are_text_and_padded_numbers_are_numbers(read):
    fields = read(
        "x,y,z,a,b,c,d\n1,2,3,007,1.10,1.10,0.30000000000000004\n1,2,3,7,1.1,2.25,0.10000000000000001\n"
    ).fields
    assert [values.tolist() for values in fields.values()] == [
        ["007", "7"],
        ["1.10", "1.1"],
        [1.1, 2.25],
        [0.1 + 0.2, 0.1],
    ]


def test_scans_of_a_pts_file_survive_a_selection(tmp_path):
    (tmp_path / "in.pts").write_text("2\n1.5 2 3 9\n2.5 2 3 8\n1\n3.5 2 3 7\n")
    cloud = io.read(tmp_path / "in.pts")
    assert {name: values.tolist() for name, values in cloud.fields.items()} == {
        "intensity": [9, 8, 7],
        "scan": [0, 0, 1],
    }
    io.write(tmp_path / "out.pts", cloud[1:])
    assert (tmp_path / "out.pts").read_text() == "1\n2.5 2.0 3.0 8\n1\n3.5 2.0 3.0 7\n"
    io.write(tmp_path / "out.pts", cloud[::-1])
    assert io.read(tmp_path / "out.pts").fields["scan"].tolist() == [1, 0, 0]


@pytest.mark.parametrize("count", [1, 500])
def test_a_wrong_count_line_is_refused(read, count):
    with pytest.raises(InputError, match=f"promises {count} points, but 2 follow"):
        read(f"{count}\n1.5 2 3\n4 5 6\n")


@pytest.mark.parametrize("text", ["101,7027198.37,1.5,3.0,oak\n102,5.0,4.0,6.0,ash\n", "P1,7027198.37,1.5,3.0,oak\n"])
def test_point_numbers_are_not_taken_for_x(read, tmp_path, text):
    with pytest.raises(InputError, match="`columns`"):
        read(text)
    assert io.read(tmp_path / "in.csv", columns="id,y,x,z,code").xyz[0].tolist() == [1.5, 7027198.37, 3]
    assert rewritten(tmp_path / "in.csv", columns="id,y,x,z,code").decode() == text


@pytest.mark.parametrize(
    "row",
    [
        lambda i: f"{1001 + i} {70 + i * 7 % 5} {50 + i % 3} 12",
        lambda i: f"{1 + 2 * i:.6e} 7027198.37 512000.5 12.5",
        lambda i: f"{1 + i % 5} {70.25 + i} {50.5 - i} 12.5",
        lambda i: f"{100 + i // 3}.{1 + i % 3} {70.25 + i * 7 % 5} {50.5 - i} 12.5",
        lambda i: f"{1 + i // 12}.{1 + i % 12} 7027198.37 512000.5 12.5",
        lambda i: f"{345600 + i * i / 1000} 512000.5 7027198.37 12.5 9",
    ],
    ids=["whole coordinates", "numbers as floats", "numbers that start again", "fractions", "stations", "times"],
)
def test_other_point_numbers_and_times_are_not_taken_for_x(read, row):
    with pytest.raises(InputError, match="`columns`"):
        read("".join(f"{row(i)}\n" for i in range(20)))


def test_a_grid_with_whole_eastings_is_not_numbered(read):
    cloud = read("".join(f"{512000 + i % 5} {7027198.5 + i // 5} {i}.25 0.5\n" for i in range(20)))
    assert cloud.xyz[6].tolist() == [512001, 7027199.5, 6.25]


@pytest.mark.parametrize(
    "text",
    [
        "x,y,z,code\n1.5,2,3,12E4\n1.5,2,3,7\n",
        "x,y,z,time\n1.5,2,3,1700000000000000000\n1.5,2,3,\n",
        "x,y,z,time\nm,m,(m),s\n1.5,2,3,4\n1.5,2,3,5\n",
    ],
)
def test_codes_round_times_and_units_come_back(tmp_path, text):
    assert rewritten(tmp_path / "a.csv", text.encode()).decode() == text
    assert io.read(tmp_path / "a.csv").xyz.tolist() == [[1.5, 2, 3]] * 2


def test_a_cloud_sorted_by_x_is_not_numbered(read):
    table = np.sort(np.random.default_rng(0).random((50, 4)), 0).round(6)
    assert read("".join(" ".join(map(str, row)) + "\n" for row in table)).xyz.tolist() == table[:, :3].tolist()


@pytest.mark.parametrize("delimiter", [",", " "])
@pytest.mark.parametrize("notes", [['"6', "oak", "ash"], ['"', "oak", '"'], ['"6"pine', "oak", "ash"]])
def test_a_stray_quote_swallows_no_rows(read, delimiter, notes):
    with pytest.raises(InputError, match="line 1: a quote"):
        read("".join(delimiter.join(["1.5", "2.5", "3.5", note]) + "\n" for note in notes))


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n1.5,2.0,3.0\n",
        "0,1,2,3\n1.5,2.0,3.0,4.5\n",
        ",0,1,2\n0,1.5,2.0,3.0\n",
        "X;Y;Z;count\n1,5;2,0;3,0;1.001\n",
    ],
    ids=["pandas", "pandas, wide", "pandas with its index", "thousands beside decimal commas"],
)
def test_spreadsheets_habits_add_no_point_and_change_no_value(tmp_path, text):
    assert rewritten(tmp_path / "a.csv", text.encode()).decode() == text
    assert io.read(tmp_path / "a.csv").xyz.tolist() == [[1.5, 2, 3]]


@pytest.mark.parametrize("fraction", ["0.5", "0,5"])
def test_beside_whole_coordinates_a_fraction_keeps_its_mark(tmp_path, fraction):
    text = f"x;y;z;share;kind\n1;2;3;{fraction};oak\n"
    assert rewritten(tmp_path / "a.csv", text.encode()).decode() == text
    assert io.read(tmp_path / "a.csv").fields["share"].tolist() == [0.5]


def test_quotes_that_are_not_stray_and_other_scripts_digits_are_text(read):
    cloud = read('x,y,z,n\n"1.5" ,2,3,"a\n#b"\n# 6" pipe, "old\n2.5,2,3,\u0663\n')
    assert cloud.xyz[:, 0].tolist() == [1.5, 2.5] and cloud.fields["n"].tolist() == ["a\n#b", "\u0663"]
    assert read("x,y,z,n\n1.5,2,3,\u0663\n").fields["n"].tolist() == ["\u0663"]


@pytest.mark.parametrize("label", ["7", "tree"])
def test_digits_beyond_float64_come_back(tmp_path, label):
    rows = [f"{row}.5 0.25 1.0 0.5 {label}\n" for row in range(1500)]
    rows[1200] = f"0.12345678901234567890123 7027198.37000000000001 1.0 1.00000000000000000001e-3 {label}\n"
    assert rewritten(tmp_path / "in.xyz", "".join(rows).encode()) == "".join(rows).encode()
