"""What the headings of class lists mean, in the languages that Moodle and registrars use."""

import unicodedata

# The kinds of identifier, in the order in which one is taken for the student's id.
IDENTIFIERS = {
    "studentid": "studentid matrikelnummer matrikelnr 学号 學號",
    "username": "username anmeldename benutzername nomdutilisateur nombredeusuario 用户名",
    "login": "login loginid sisloginid netid uid",
    "userid": "userid",
    "sisuserid": "sisuserid",
    "id": "id",
    "canvas": "canvasuserid",
    "idnumber": "idnumber studentnumber studentno numerodidentification numerodeid idnummer",
    "email": "email emailaddress mail emailadresse adressedecourriel adressecourriel courriel "
    "direcciondecorreo indirizzoemail enderecodeemail emailadres 电子邮件地址 メールアドレス",
    "participant": "identifier",
}
OTHERS = {
    "name": "name fullname studentname student vollstandigername nomcomplet nombrecompleto 姓名",
    "first": "firstname givenname forename first vorname prenom nombre nome voornaam imie jmeno "
    "имя 名",
    "last": "lastname surname familyname last nachname familienname nom nomdefamille apellidos "
    "apellido cognome sobrenome achternaam nazwisko prijmeni фамилия 姓",
    "group": "group groups groupname team gruppe gruppen groupe groupes grupo grupos gruppi "
    "gruppo groep groepen grupy skupiny группы 小组 グループ",
}


def fold(text: str) -> str:
    """Letters and digits only, without case, accents, or the zeros that spreadsheets drop."""
    folded = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
    return folded.lstrip("0") or folded if folded.isdigit() else folded


_KINDS = {
    fold(word): kind for kind, words in (IDENTIFIERS | OTHERS).items() for word in words.split()
}


def kind_of(heading: str) -> str:
    """A key of `IDENTIFIERS` or `OTHERS`, or nothing for a heading that is not known."""
    return _KINDS.get(fold(heading), "")
