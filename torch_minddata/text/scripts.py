"""The Unicode Script property of a character."""

from functools import cache

lazy import regex

# The ISO 15924 codes of the scripts in Unicode 18. `regex` has their code points, but no public API that lists them.
_SCRIPT_CODES = """
Adlm Aghb Ahom Arab Armi Armn Avst Bali Bamu Bass Batk Beng Berf Bhks Bopo Brah Brai Bugi Buhd Cakm Cans Cari Cham
Cher Chrs Copt Cpmn Cprt Cyrl Deva Diak Dogr Dsrt Dupl Egyp Elba Elym Ethi Gara Geor Glag Gong Gonm Goth Gran Grek
Gujr Gukh Guru Hang Hani Hano Hatr Hebr Hira Hluw Hmng Hmnp Hrkt Hung Ital Java Jurc Kali Kana Kawi Khar Khmr Khoj
Kits Knda Krai Kthi Lana Laoo Latn Lepc Limb Lina Linb Lisu Lyci Lydi Mahj Maka Mand Mani Marc Medf Mend Merc Mero
Mlym Modi Mong Mroo Mtei Mult Mymr Nagm Nand Narb Nbat Newa Nkoo Nshu Ogam Olck Onao Orkh Orya Osge Osma Ougr Palm
Pauc Pcun Perm Phag Phli Phlp Phnx Plrd Prti Rjng Rohg Runr Samr Sarb Saur Seal Sgnw Shaw Shrd Sidd Sidt Sind Sinh
Sogd Sogo Sora Soyo Sund Sunu Sylo Syrc Tagb Takr Tale Talu Taml Tang Tavt Tayo Telu Tfng Tglg Thaa Thai Tibt Tirh
Tnsa Todr Tols Toto Tutg Ugar Vaii Vith Wara Wcho Xpeo Xsux Yezi Yiii Zanb Zinh Zyyy Zzzz
"""


@cache
def _compile_script_pattern() -> regex.Pattern[str]:
    """Return a pattern with one capture group for each script."""
    return regex.compile("|".join(rf"(\p{{Script={code}}})" for code in _SCRIPT_CODES.split()))


def get_script_id(character: str) -> int:
    """Return a positive integer that identifies the script of `character`.

    Scripts that a later version of Unicode adds all have the id 0 until they are listed in `_SCRIPT_CODES`.
    """
    match = _compile_script_pattern().fullmatch(character)
    return match.lastindex if match else 0
