import pytest

from grpo_helpers.text.decoding import UnknownEncoding, decode

SAMPLES = [
    *[(text, "cp1252") for text in ("0 + 1 (é);1\n" * 9, "Größe, Übung", "¿Cuánto es 2×3?", "5 €")],
    ("Příliš žluťoučký", "cp1250"),
    ("Ile to połowa z pięciu?", "cp1250"),
    ("Сколько будет два и два?", "cp1251"),
    ("2π;6.28", "cp1253"),
    ("一加一等于几", "gbk"),
    ("一加一等於幾", "big5"),
    ("答えはいくつですか", "cp932"),
    ("답은 무엇입니까", "cp949"),
]


@pytest.mark.parametrize(("text", "encoding"), SAMPLES, ids=ascii)
def test_a_text_is_read_rightly_or_its_encoding_is_asked_for(text, encoding):
    assert decode(text.encode(encoding), encoding) == text
    try:
        assert decode(text.encode(encoding)) == text
    except UnknownEncoding as error:
        assert "--encoding" in str(error)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("text", ["0 + 1 (é);1", "Größe, Übung"])
def test_the_usual_encodings_need_no_option(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_a_stray_byte_in_utf8_is_refused_with_its_line():
    with pytest.raises(UnknownEncoding, match="line 2 is not valid utf-8"):
        decode("é\n".encode() + b"\xe9")
