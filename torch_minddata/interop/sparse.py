"""The dense tensors inside a sparse one."""

import torch


def get_dense_parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    if tensor.is_sparse:
        return [tensor._indices(), tensor._values()]  # the public accessors reject an uncoalesced tensor
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return [tensor.ccol_indices(), tensor.row_indices(), tensor.values()]
    return [tensor]
