import random

from routerapp.catalog.filters import check_pattern, literal_pattern, matching_pattern


def test_a_literal_pattern_is_valid_and_matches_its_name_alone():
    chance = random.Random(26)
    for _ in range(300):
        name = "".join(chance.choices("ab*?[]{},()|!@+-\\/. \n", k=chance.randint(1, 4)))
        pattern = literal_pattern(name)
        check_pattern(pattern)
        assert matching_pattern([pattern], name), name
        assert not matching_pattern([pattern], f"{name}a"), name
