import unittest

from bill import split


class Split(unittest.TestCase):
    def test_an_even_bill_gives_equal_shares(self):
        self.assertEqual(split(900, 3), [300, 300, 300])

    def test_no_cent_is_lost(self):
        self.assertEqual(split(1000, 3), [334, 333, 333])

    def test_someone_has_to_pay(self):
        with self.assertRaises(ValueError):
            split(1000, 0)
