"""The templates keep untrusted text as text, and Jinja2 is loaded only to make a page."""

import subprocess
import sys

from logtop.serve.address import Address
from logtop.serve.pages import Heading, error_page, token_page


def test_markup_and_control_characters_are_shown_as_text():
    page = error_page(Heading("log", "<b>{{ 7 * 7 }}", "", {}), Address(), "\x1b[31m\u202e")

    assert "<h1>&lt;b&gt;{{ 7 * 7 }}</h1>" in page
    assert r">\x1b[31m\u202e</p>" in page


def test_a_form_sends_a_filter_back_unchanged():
    page = token_page(Address((("where", 'page=/"\x1b'),)), is_wrong=False)

    assert '<input type="hidden" name="where" value="page=/&#34;\x1b">' in page


def test_importing_the_pages_does_not_import_jinja():
    check = "import sys, logtop.serve.site; assert 'jinja2' not in sys.modules"

    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
