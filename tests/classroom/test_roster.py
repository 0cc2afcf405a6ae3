import pytest

from grpo_helpers.classroom.intake.roster import read_roster
from grpo_helpers.lessons import LessonError

CANVAS = """\
Student,ID,SIS User ID,SIS Login ID,Section,Homework (77)
    Points Possible,,,,,10
"Étudiant, A",11,9001,s01,One,
"de la Student, B",12,9002,s02,One,
"Student, Test",99,,0f3c,One,
"""
MOODLE = """\
"First name","Last name","ID number","Email address",Groups
A,Étudiant,s01,a@example.org,
B,de la Student,s02,b@example.org,
"""


def ids(roster):
    return [person.id for person in roster.people]


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", **options):
        (tmp_path / "roster.csv").write_bytes(text.encode(saved_as))
        return read_roster(tmp_path / "roster.csv", **options)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "s01\ns02",
        "id\n---\ns01\ns02\n```",
        "student\r\ns01\r\n\r\ns02\r\n",
        "student\rs01\rs02",
        "Name;Student ID\nÉtudiant, A;s01\nStudent, B;s02\n;\n",
        "sep=;\nid;name\ns01;A\ns02;B",
        "Class list, spring\n\nUsername\tSection\n s01 \t1\ns02\u00a0\t2",
        ',id,name\n,="s01",A\n,s02,B\n,s02,B\n,id,name',
        "s01,a@example.org\ns02,b@example.org",
        "UID,Role\ns01,Student\ns02,Student",
        "s01,Student\ns02,Student",
        "Matrikelnummer;Name;Vorname\ns01;Student;A\ns02;Student;B",
        "Vorname,Nachname,ID-Nummer,E-Mail-Adresse\nA,Student,s01,a@example.org\nB,C,s02,",
        "LastName,FirstName,ID,SIS Login ID,Section\nStudent,A,11,s01,One\nStudent,B,12,s02,One",
        CANVAS,
        MOODLE,
    ],
)
def test_the_same_class_however_it_was_saved(read, text, encoding):
    assert ids(read(text, encoding)) == ["s01", "s02"]


def test_every_line_is_accounted_for(read):
    roster = read("Class list\nid,name\ns01,A\n,B\ns01,A\nTotal,2")
    assert ids(roster) == ["s01", "B"]
    assert roster.account == [
        "Read 2 students from the roster, by 'id'.",
        "Line 1 is not read as a student: 'Class list'.",
        "Line 6 is not read as a student: 'Total, 2'.",
        "Line 4 has no id, so it is known as 'B'.",
        "Line 5 repeats line 3, 's01', and counts once.",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Identifier,Full name,Email address\nParticipant 31,A Student,a@example.org",
        "Email address,Full name,Identifier\na@example.org,A Student,Participant 31",
        "Tunniste,Nimi,Osoite,Tila,Arvosana,Maksimi\nOsallistuja 31,A Student,a@example.org,,,9",
    ],
)
def test_a_worksheet_links_a_participants_number_to_a_person(read, text):
    (person,) = read(text).people
    assert (person.id, person.name, person.ids["participant"]) == (
        "a@example.org",
        "A Student",
        "31",
    )


def test_moodles_list_in_a_language_that_we_do_not_know(read):
    roster = read("Etunimi,Sukunimi,Sähköpostiosoite\nA,Student,a@example.org\nB,C,b@example.org")
    assert [(person.id, person.name) for person in roster.people] == [
        ("a@example.org", "A Student"),
        ("b@example.org", "B C"),
    ]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Žák Čtyřicátý", "cp1250"),
        ("Uczeń Piąty", "cp1250"),
        ("学生甲", "gbk"),
        ("Élève", "cp1252"),
    ],
)
def test_a_name_is_read_rightly_or_its_encoding_is_asked_for(read, name, encoding):
    text = f"id,name\ns01,{name}"
    assert read(text, encoding, encoding=encoding).people[0].name == name
    try:
        assert read(text, encoding).people[0].name == name
    except LessonError as error:
        assert "--encoding" in str(error) and name in str(error)


def test_the_id_is_the_column_that_is_named_or_usual_or_that_names_the_folders(read):
    assert ids(read(CANVAS, column="sis user id")) == ["9001", "9002"]
    assert ids(read(CANVAS, folders=["12"])) == ["11", "12"]
    assert ids(read(CANVAS, folders=["12"], usual="login")) == ["s01", "s02"]
    assert ids(read("Surname,First name\nStudent,A\nStudent,B")) == ["A Student", "B Student"]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("", {}, "lists no students"),
        ("id\n", {}, "lists no students"),
        ("PK\x03\x04", {}, "is a workbook"),
        ("Matrikel,Gruppe\ns01,a", {}, "with --id-column"),
        ("id\ns01", {"column": "login"}, "no column 'login'"),
        ("id\ns01", {"encoding": "klingon"}, "no encoding called"),
        ("id,name\ns01,A\ns01,B", {}, "lines 2 and 3 give the id 's01' to two students"),
    ],
)
def test_a_roster_that_cannot_be_trusted_is_refused(read, text, options, words):
    with pytest.raises(LessonError, match=words):
        read(text, **options)
