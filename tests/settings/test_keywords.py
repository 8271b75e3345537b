import runpy

from support import ROOT


def test_the_typed_keywords_are_up_to_date_with_the_settings():
    script = runpy.run_path(str(ROOT / "scripts" / "keywords.py"))
    assert script["TARGET"].read_text(encoding="utf-8") == script["source"](), "Run python scripts/keywords.py"
