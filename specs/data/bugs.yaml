- id: median
  report: median([1, 2, 3, 4]) gives 3.
  code: |
    def median(numbers):
        """The middle value, or the mean of the two middle values. The list is left as it was."""
        numbers.sort()
        return numbers[len(numbers) // 2]
  tests: |
    assert median([1, 2, 3, 4]) == 2.5
    given = [9, 1, 5]
    assert median(given) == 5 and given == [9, 1, 5]
- id: chunks
  report: chunks loses the end of my list.
  code: |
    def chunks(items, size):
        """Lists of `size` items each. The last may be shorter."""
        return [items[i : i + size] for i in range(0, len(items) - size, size)]
  tests: |
    assert chunks([1, 2, 3, 4, 5], 2) == [[1, 2], [3, 4], [5]]
    assert chunks([1, 2], 2) == [[1, 2]] and chunks([], 3) == []
- id: leap-year
  report: It says that February 1900 had 29 days.
  code: |
    def days_in_february(year):
        """In the Gregorian calendar."""
        return 29 if year % 4 == 0 else 28
  tests: |
    assert [days_in_february(y) for y in (1900, 2000, 2023, 2024, 2100)] == [28, 29, 28, 29, 28]
- id: shared-default
  report: Tags from one call of with_tag turn up in the next.
  code: |
    def with_tag(tag, tags=[]):
        """A new list of the tags, with this one added unless it is there."""
        if tag not in tags:
            tags.append(tag)
        return tags
  tests: |
    assert with_tag("a") == ["a"] and with_tag("b") == ["b"]
    mine = ["a"]
    assert with_tag("b", mine) == ["a", "b"] and mine == ["a"]
- id: versions
  report: It thinks that version 1.9 is newer than 1.10.
  code: |
    def newest(versions):
        """The highest of some versions, such as "2.0.1"."""
        return max(versions)
  tests: |
    assert newest(["1.9", "1.10"]) == "1.10"
    assert newest(["2.0", "10.0", "9.9.9"]) == "10.0" and newest(["1.2", "1.2.1"]) == "1.2.1"
- id: overlaps
  report: Merging (1, 10) and (2, 3) gives (1, 3).
  code: |
    def merge(spans):
        """Join the (start, end) spans that overlap or touch. They may come in any order."""
        merged = []
        for start, end in spans:
            if merged and start <= merged[-1][1]:
                merged[-1] = (merged[-1][0], end)
            else:
                merged.append((start, end))
        return merged
  tests: |
    assert merge([(1, 10), (2, 3)]) == [(1, 10)]
    assert merge([(5, 6), (1, 2), (2, 3)]) == [(1, 3), (5, 6)]
- id: split-bill
  report: Splitting 100 cents three ways loses a cent.
  code: |
    def split(cents, people):
        """Shares that add up to the total and differ by at most a cent, the larger first."""
        return [cents // people] * people
  tests: |
    assert split(100, 3) == [34, 33, 33]
    assert split(11, 4) == [3, 3, 3, 2] and split(6, 3) == [2, 2, 2]
- id: search
  report: find misses the last item of the list.
  code: |
    def find(items, wanted):
        """The index of an item in a sorted list, or None."""
        low, high = 0, len(items) - 1
        while low < high:
            middle = (low + high) // 2
            if items[middle] == wanted:
                return middle
            if items[middle] < wanted:
                low = middle + 1
            else:
                high = middle - 1
        return None
  tests: |
    assert [find([1, 3, 5, 7], n) for n in (1, 3, 5, 7, 4)] == [0, 1, 2, 3, None]
    assert find([], 1) is None and find([2], 2) == 0
