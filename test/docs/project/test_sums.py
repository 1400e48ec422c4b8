import unittest


class Project(unittest.TestCase):
    def test_sums(self):
        self.assertEqual(1 + 1, 2)
