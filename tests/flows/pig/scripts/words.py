from pig_util import outputSchema


@outputSchema("letters:{(letter:chararray)}")
def letters(word):
    return [(each,) for each in word]
