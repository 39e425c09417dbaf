import random
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
import pytest
from pydantic import AnyUrl

from routerapp.conditions.host import host
from tests.conditions.verdicts import verdict_of


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://corp.example", "corp.example"),
        ("HTTPS://Docs.Corp.Example.:8443/a b?q=x y#z", "docs.corp.example"),
        ("https://corp.example@else.example/", "else.example"),
        ("https://corp.example:pw@else.example/", "else.example"),
        ("https://else.example#@corp.example", "else.example"),
        ("https://else.example?next=https://corp.example", "else.example"),
        ("ssh://git@corp.example/a.git", "corp.example"),
        ("https://bücher.example/", "xn--bcher-kva.example"),
        ("http://192.0.2.1:80/", "192.0.2.1"),
        ("http://[2001:DB8:0::1]/", "2001:db8::1"),
        ("http://[::ffff:192.0.2.1]/", "192.0.2.1"),
    ],
)
def test_the_host_has_one_spelling(url, expected):
    assert host(url) == expected


@pytest.mark.parametrize(
    "url",
    [
        *("", "corp.example/a", "//corp.example", "https:corp.example", "https:///corp.example", "https://"),
        *("file://corp.example/etc/passwd", "javascript://corp.example/%0a1", " https://corp.example"),
        *("https://else.example\\@corp.example", "https://a@else.example@corp.example", "https://corp.exa\tmple"),
        *("https://corp%2eexample", "https://corp\u3002example", "https://faß.example", "https://corp..example"),
        *("http://0xc0.0.2.1", "http://3221225985", "http://192.0.513", "http://0300.0.2.1", "http://[corp.example]"),
        *("https://corp.example/ https://else.example/", "https://corp.example/\nx", "https://{a,b}.example"),
    ],
)
def test_a_url_that_parsers_differ_on_is_not_judged(url):
    assert verdict_of(host, url) is None


def test_three_other_parsers_never_find_another_host():
    chance = random.Random(1)
    pieces = ["a.example", "B.example", "192.0.2.1", "0x7f", "1", *"@:/\\?#.%;[] \t", "%40", "%2f", ":80", "\uff0f"]
    judged = 0
    for _ in range(6000):
        url = "https://" + "".join(chance.choices(pieces, k=chance.randint(1, 5)))
        if (found := verdict_of(host, url)) is None:
            continue
        judged += 1
        for parse in (lambda url: urlsplit(url).hostname, lambda url: httpx.URL(url).host, lambda u: AnyUrl(u).host):
            with suppress(ValueError, httpx.InvalidURL):
                assert parse(url).removesuffix(".") == found, url
    assert judged > 300
