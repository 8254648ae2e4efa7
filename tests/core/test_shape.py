import pickle

import pytest

from torch_minddata import TensorShape


@pytest.mark.parametrize(
    ("shape", "text", "known", "rank", "empty", "num_elements", "strides"),
    [
        (TensorShape.scalar(), "<>", True, 0, True, 1, ()),
        (TensorShape([5, 3, 2]), "<5,3,2>", True, 3, False, 30, (6, 2, 1)),
        (TensorShape([4, 0, 7]), "<4,0,7>", True, 3, False, 0, (0, 7, 1)),
        (TensorShape([6, None]), "<6,*>", False, 2, False, 0, (0, 1)),
        (TensorShape([-1, 9]), "<*,9>", False, 2, False, 0, (9, 1)),
        (TensorShape.unknown(2), "<*,*>", False, 2, False, 0, (0, 1)),
        (TensorShape.unknown_rank(), "<kUnknown>", False, 0, True, 0, ()),
    ],
)
def test_properties(shape, text, known, rank, empty, num_elements, strides):
    assert (str(shape), shape.known, shape.rank, shape.empty) == (text, known, rank, empty)
    assert (shape.num_elements, shape.strides) == (num_elements, strides)
    assert pickle.loads(pickle.dumps(shape)) == shape == TensorShape(shape)


def test_equality_and_indexing():
    assert {TensorShape([None, 2]), TensorShape([-1, 2])} == {TensorShape((-1, 2))}
    assert TensorShape.unknown(0) == TensorShape.scalar() != TensorShape.unknown_rank()
    assert TensorShape([None]) != TensorShape([3])
    assert TensorShape([4, 5])[-1] == 5
    with pytest.raises(IndexError):
        TensorShape([4])[1]
    with pytest.raises(AttributeError):
        TensorShape([4]).rank = 2


def test_inserting_and_squeezing_dims():
    shape = TensorShape([4, 5])
    assert shape.insert_dim(1, 7).as_list() == [4, 7, 5]
    assert shape.insert_dim(-1, None) == shape.append_dim(-1) == TensorShape([4, 5, None])
    assert TensorShape.scalar().prepend_dim(3).as_list() == [3]
    assert TensorShape([1, None, 0, 1]).squeeze().as_list() == [-1, 0]
    unranked = TensorShape.unknown_rank()
    assert unranked.squeeze() == unranked.append_dim(2) == unranked.prepend_dim(2) == unranked
    with pytest.raises(ValueError, match="axis"):
        shape.insert_dim(3, 1)


def test_flat_index():
    assert TensorShape([5, 3, 2]).to_flat_index([4, 1, 1]) == 27
    assert TensorShape.scalar().to_flat_index([]) == 0
    assert not TensorShape.unknown_rank().is_valid_index([])
    assert not TensorShape([None]).is_valid_index([0])
    for index in ([0, 3], [0, -1], [0]):
        with pytest.raises(IndexError):
            TensorShape([2, 3]).to_flat_index(index)


def test_limits():
    assert TensorShape([2**31, 2**31]).num_elements == 2**62
    assert TensorShape([2**62, 4, 0]).num_elements == 0
    for dims in ([2**32, 2**31], [0, 2**62, 4], [-2]):
        with pytest.raises(ValueError, match=r"dim|elements"):
            TensorShape(dims)
    with pytest.raises(TypeError):
        TensorShape([1.5])
