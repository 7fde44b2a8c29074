"""The checks that need no English, in other scripts."""

import pytest

from krites_core.language.guard import contradiction, doubt_learned, unanswered


@pytest.mark.parametrize(
    ("asked", "wording", "reason"),
    [
        ("请问五天内可以退货吗", "三天内可以退货吗", "numbers"),
        ("请问30天内可以退货吗", "14天内可以退货吗", "numbers"),
        ("すみません、30日以内に返品できますか", "１４日以内に返品できますか", "numbers"),
        ("คืนสินค้าภายใน๓๐วันได้ไหมครับ", "คืนสินค้าภายใน14วันได้ไหม", "numbers"),
        ("هل يمكنني الإرجاع خلال ٣٠ يوما؟", "هل يمكن الإرجاع خلال ١٤ يوما؟", "numbers"),
        ("请问可以用Visa付款吗", "可以用PayPal付款吗", "name"),
        ("カナダまで配送できますか", "フランスに配送できますか", "name"),
        ("А вы доставляете заказы в Казань?", "Вы доставляете в Москву?", "name"),
        ("可以用€付款吗", "可以用$付款吗", "swapped"),
        ("我不想续订会员", "我想续订会员", "negated"),
    ],
)
def test_a_changed_value_is_noticed(asked, wording, reason):
    assert reason in contradiction(asked, [wording])


@pytest.mark.parametrize(
    ("asked", "wording"),
    [
        ("请问１４天内可以退货吗", "14天内可以退货吗"),
        ("هل يمكن الإرجاع خلال ١٤ يوما؟", "هل يمكن الإرجاع خلال 14 يوما"),
    ],
)
def test_a_number_is_the_same_in_any_digits(asked, wording):
    assert contradiction(asked, [wording, f"{wording}?"]) != "the numbers differ"


@pytest.mark.parametrize(
    ("wording", "more"),
    [
        ("怎么重置密码？", "另外我想注销账户。"),
        ("返品できますか。", "送料はいくらですか。"),
        ("คืนสินค้าได้ไหม ", "ค่าส่งเท่าไหร่"),
        ("मैं पासवर्ड कैसे बदलूँ।", " मेरा खाता बंद कर दीजिए।"),
        ("كيف أغير كلمة المرور،", " أريد إغلاق حسابي"),
        ("Как сменить пароль?", " И удалите мой аккаунт."),
    ],
)
def test_an_added_sentence_is_noticed(wording, more):
    assert unanswered(wording, [wording]) is None
    assert unanswered(wording + more, [wording])


@pytest.mark.parametrize(
    ("wordings", "same", "other"),
    [
        (
            [
                "Lösche meinen Wecker für morgen",
                "Bitte lösche den Wecker",
                "Wecker für heute löschen",
            ],
            "Kannst du den Wecker am Abend löschen",
            "Erstelle mir einen täglichen Wecker am Abend",
        ),
        (
            ["取消明天的闹钟", "请取消我的闹钟", "把闹钟取消"],
            "帮我取消晚上那个闹钟",
            "帮我设置晚上那个闹钟",
        ),
    ],
)
def test_a_learned_match_must_keep_the_words_that_the_wordings_share(wordings, same, other):
    assert doubt_learned(same, wordings) is None
    assert doubt_learned(other, wordings)
