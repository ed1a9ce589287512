import re
from pathlib import Path


def headline(path):
    """The large figures of each result in an HTML report, by their names."""
    lists = re.findall(r"<dl>(.*?)</dl>", Path(path).read_text(), re.DOTALL)
    return [dict(re.findall(r"<dt>(.*?)</dt><dd[^>]*>(.*?)</dd>", each)) for each in lists]
