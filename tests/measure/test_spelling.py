import pytest

from truecast.measure.spelling import Comparison, Difference


@pytest.mark.parametrize(
    ("ignored", "label", "given"),
    [
        ("case", "Straße AG", "STRASSE ag"),
        ("spacing", "7/4, KAWASAN TAMPOI", "7/4,KAWASAN\nTAMPOI "),
        *(("numbers", 1234.5, each) for each in ("1,234.50", "1.234,50", "1 234,5", "1'234.50", "RM 1234.500")),
        *(("numbers", "$7.60", each) for each in (7.6, "7.6", "7,60", "7.60 $")),
        *(("numbers", -45, each) for each in ("-$45.00", "$-45", "45.00-", "\u221245")),
        ("numbers", "12,34,567", 1234567),
        ("numbers", "1,234", 1234),
        ("numbers", "0,125", ".125"),
        *(("dates", "2018-12-25", each) for each in ("25/12/2018", "12/25/18", "25 DEC 2018", "20181225")),
        ("dates", "05/10/2017", "5.10.17"),
        ("dates", "2018-04-10", "10 APR 2018"),
    ],
)
def test_an_ignored_difference_counts_only_if_it_is_not_ignored(ignored, label, given):
    assert Comparison(frozenset({Difference(ignored)})).equal([{"a": label}], [{"a": given}])
    assert not Comparison(frozenset(set(Difference) - {ignored})).equal(label, given)


@pytest.mark.parametrize(
    ("label", "given"),
    [
        ("1.234", 1234),
        ("$5", "€5"),
        ("INV 12", "PO 12"),
        ("08540", 8540),
        ("12 Mill Lane", 12),
        ("-45", 45),
        ("1", True),
        ("05/10/2017", "2017-10-05"),
        ("2017-10-05", "2017-05-10"),
        ("March 2020", "2020-03-01"),
        ("25/12/2018 10:00", "25/12/2018 11:00"),
        ("9" * 60, "8" * 60),
        ("", None),
    ],
)
def test_other_values_stay_different(label, given):
    assert not Comparison(frozenset(Difference)).equal(label, given)


@pytest.mark.parametrize(("clear", "meant"), [("25/12/2018", "2017-10-05"), ("12/25/2018", "2017-05-10")])
def test_the_labels_show_whether_the_day_comes_first(clear, meant):
    comparison = Comparison.of([Difference.DATES], [{"date": clear}, {"date": "05/10/2017"}])
    assert [each for each in ("2017-10-05", "2017-05-10") if comparison.equal("05/10/2017", each)] == [meant]
