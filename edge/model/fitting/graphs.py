"""The ONNX graphs before and after the nearest-neighbor search. Every back end runs them.

A scorer's weights are graph inputs, not constants, so one TensorRT engine serves every revision of a recipe.
"""

from string import Template

import onnx

from ...core.types import Size
from ..projection_head import HIDDEN_SIZE, OUTPUT_SIZE

# The peak region consists of the patches with the highest combined distance.
MAX_REGION_PATCHES = 64
REGION_THRESHOLD_RATIO = 0.65  # of the maximum combined distance
FEATURE_BLOCK_COUNT = 3  # of the classification features: the peak region, its residual, and the tile mean

PROJECTION_GRAPH = """
projection (
    float[1, $row_count, $column_count, $channel_count] patches,
    float[$channel_count, $channel_count] whitening, float[$channel_count] whitening_bias
) => (float[$patch_count, $channel_count] queries)
{
    flat_shape = Constant <value_ints = [$patch_count, $channel_count]> ()
    flat_patches = Reshape(patches, flat_shape)
    queries = Gemm(flat_patches, whitening, whitening_bias)
}
"""

COMPARISON_GRAPH = """
comparison (
    float[1, $row_count, $column_count, $channel_count] patches, float[$patch_count, $channel_count] queries,
    int32[$patch_count] nearest_index, int32[$patch_count] squared_distance, int32[1] tile_index,
    float[$tile_count, $patch_count] inspection_masks,
    float[$channel_count, $hidden_size] head_hidden_weights, float[$hidden_size] head_bias,
    float[$hidden_size, $output_size] head_output_weights,
    float[bank_size, $channel_count] memory_bank, float[bank_size, $output_size] memory_bank_projections,
    float[$tile_count, $patch_count, $channel_count] positional_means,
    float[$tile_count, $patch_count] positional_tolerances,
    float[1, 3] region_gains,
    float[$feature_size, $descriptor_size] descriptor_matrix, float[$descriptor_size] descriptor_bias
) => (
    float[3, $patch_count] patch_distances, float[1, $embedding_size] embedding, float[1, $descriptor_size] descriptor
)
{
    axis_zero = Constant <value_ints = [0]> ()
    threshold_ratio = Constant <value_floats = [$threshold_ratio]> ()
    epsilon = Constant <value_floats = [0.000001]> ()
    region_size = Constant <value_ints = [$region_size]> ()
    flat_shape = Constant <value_ints = [$patch_count, $channel_count]> ()

    # Distance 0: from each patch to its nearest neighbor in the memory bank.
    squared_float = Cast <to = 1> (squared_distance)
    neighbor_distance = Sqrt(squared_float)
    neighbor_row = Unsqueeze(neighbor_distance, axis_zero)

    # Distance 1: between the same two patches, after the projection head.
    preactivations = Gemm(queries, head_hidden_weights, head_bias)
    hidden = Relu(preactivations)
    projections = MatMul(hidden, head_output_weights)
    neighbor_projections = Gather(memory_bank_projections, nearest_index)
    projection_difference = Sub(projections, neighbor_projections)
    head_distance = ReduceL2 <axes = [1], keepdims = 0> (projection_difference)
    head_row = Unsqueeze(head_distance, axis_zero)

    # Distance 2: to the mean good patch at the same position, divided by that position's tolerance.
    means = Gather(positional_means, tile_index)
    positional_difference = Sub(queries, means)
    positional_distance = ReduceL2 <axes = [2], keepdims = 0> (positional_difference)
    tolerances = Gather(positional_tolerances, tile_index)
    positional_row = Div(positional_distance, tolerances)

    unmasked_distances = Concat <axis = 0> (neighbor_row, head_row, positional_row)
    mask = Gather(inspection_masks, tile_index)
    patch_distances = Mul(unmasked_distances, mask)

    # The peak region: weights that sum to 1, proportional to each patch's excess over the region threshold.
    combined_row = MatMul(region_gains, patch_distances)
    combined = Squeeze(combined_row, axis_zero)
    top_values, top_indices = TopK(combined, region_size)
    peak = ReduceMax <axes = [0]> (top_values)
    region_threshold = Mul(peak, threshold_ratio)
    excess = Sub(top_values, region_threshold)
    positive_excess = Max(excess, epsilon)
    total_excess = ReduceSum(positive_excess, axis_zero)
    region_weights = Div(positive_excess, total_excess)
    region_row = Unsqueeze(region_weights, axis_zero)

    # Classification features: the region's mean embedding, its mean residual to the neighbors, and the tile's mean.
    flat_patches = Reshape(patches, flat_shape)
    top_patches = Gather(flat_patches, top_indices)
    region_mean = MatMul(region_row, top_patches)
    top_queries = Gather(queries, top_indices)
    top_neighbor_indices = Gather(nearest_index, top_indices)
    top_neighbors = Gather(memory_bank, top_neighbor_indices)
    residuals = Sub(top_queries, top_neighbors)
    region_residual = MatMul(region_row, residuals)
    tile_mean = ReduceMean <axes = [0]> (flat_patches)
    embedding = Concat <axis = 1> (region_mean, tile_mean)
    features = Concat <axis = 1> (region_mean, region_residual, tile_mean)
    descriptor = Gemm(features, descriptor_matrix, descriptor_bias)
}
"""


def compile_graph(template: str, grid: Size, channel_count: int, tile_count: int) -> bytes:
    """Return the serialized ONNX model of `template`, for `tile_count` tile positions of `grid` patches each."""
    patch_count, feature_size = grid.width * grid.height, FEATURE_BLOCK_COUNT * channel_count
    text = Template(template).substitute(
        row_count=grid.height,
        column_count=grid.width,
        patch_count=patch_count,
        channel_count=channel_count,
        tile_count=tile_count,
        hidden_size=HIDDEN_SIZE,
        output_size=OUTPUT_SIZE,
        region_size=min(MAX_REGION_PATCHES, patch_count),
        threshold_ratio=REGION_THRESHOLD_RATIO,
        embedding_size=2 * channel_count,
        feature_size=feature_size,
        descriptor_size=feature_size + 1,
    )
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]>{text}')
    for node in model.graph.node:
        node.name = node.output[0]
    return model.SerializeToString()
