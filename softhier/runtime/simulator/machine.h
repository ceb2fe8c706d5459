/* The machine's parameters, named as in its TOML file, and the options of the run. */
#ifndef MACHINE_H
#define MACHINE_H

#include "simulator.h"

#define MACHINE_PARAMETERS(X) \
    X(mesh_x) X(mesh_y) \
    X(l1_bytes_per_cycle) X(mmu_left) X(mmu_right) X(mmu_accumulator) X(vector_memory) \
    X(pipelines_queue_depth) X(pipelines_move_cycles) X(pipelines_event_cycles) \
    X(hbm_channels_per_controller) X(hbm_channel_bytes_per_cycle) X(hbm_interleave_bytes) X(hbm_access_bytes) \
    X(hbm_latency_cycles) X(hbm_wake_cycles) X(hbm_write_queue_bytes) \
    X(hbm_refresh_interval_cycles) X(hbm_refresh_cycles) \
    X(hbm_bank_mask) X(hbm_row_bytes) X(hbm_row_cycles) X(hbm_turnaround_cycles) X(hbm_write_recovery_cycles) \
    X(noc_link_bytes) X(noc_hop_cycles) X(noc_outstanding_flits) X(noc_multicast) X(noc_collective_cycles) \
    X(noc_reduction) X(noc_flow_control) X(noc_barrier_cycles) X(noc_barrier_hop_cycles) \
    X(dma_startup_cycles) X(dma_strided_cycles) X(dma_row_cycles) X(dma_burst_bytes) X(dma_queue_depth) \
    X(dma_outstanding_bursts) X(dma_mixes_routes) X(dma_compression) \
    X(mmu_rows) X(mmu_columns) X(mmu_pipeline) X(mmu_startup_cycles) X(mmu_truncates) \
    X(mmu_sparsity) X(mmu_window_rows) X(mmu_window_columns) \
    X(vector_units) X(vector_bytes_per_cycle) X(vector_register_bytes) X(vector_startup_cycles) \
    X(vector_access_cycles) X(vector_queue_cycles) X(vector_port_bytes) X(vector_strip_cycles) \
    X(vector_address_cycles) X(vector_gvsoc_quirks) \
    X(transposer_startup_cycles) X(transposer_largest_element_bytes) \
    X(scalar_call_cycles) X(scalar_load_cycles) X(scalar_store_cycles) X(scalar_integer_cycles) \
    X(scalar_float_cycles) X(scalar_divide_cycles) X(scalar_integer_divide_cycles) X(scalar_function_cycles) \
    X(control_launch_cycles) X(control_transfer_cycles) X(control_grant_cycles) X(control_job_cycles) \
    X(control_strided_cycles) X(control_wait_cycles) X(control_operator_cycles) X(control_product_cycles) X(control_division_cycles) \
    X(control_push_cycles) X(control_loop_cycles) X(control_float_store_cycles) \
    X(control_double_cycles) X(control_double_load_cycles) X(control_double_store_cycles) X(control_narrow_float_cycles) \
    X(control_narrow_integer_cycles) X(control_test_cycles) X(control_index_cycles) \
    X(timing_only) X(cycle_limit) X(perturbation) X(timeline_buckets) X(timeline_bucket_cycles) X(timeline_slices)

#define MACHINE_RATIOS(X) X(dma_written_row_cycles) X(mmu_conflict_share) X(mmu_port_conflict_share) \
    X(vector_access_slowdown) X(vector_sharing_slowdown)

enum { DENSE, GATES, SKIPS, TWO_IN_FOUR }; /* mmu_sparsity, in the order of Sparsity in arch/components.py */

typedef enum { WEST, NORTH, EAST, SOUTH } Direction;

typedef struct {
    Direction edge;
    int first_node, last_node;
    int64_t image_offset, used_bytes; /* its part of the HBM image file */
} Controller;

/* A memory that each cluster has. L1 is the first. */
typedef struct {
    char name[256];
    int64_t bytes, bytes_per_cycle, reserved_bytes;
} Memory;

enum { L1, HBM = SH_MOST_MEMORIES }; /* numbers of memories */

/* Bytes of HBM that hold something at launch. */
typedef struct {
    int64_t controller, offset, end;
} Input;

/* An operation that takes a vector unit several instructions. */
typedef struct {
    char name[256];
    int64_t instructions;
} Routine;

typedef enum { MAGNITUDE, DENSITY, ONES, TOGGLES } Statistic; /* in the order of Statistic in arch/energy.py */

typedef struct {
    double at, pj;
} Point;

/* An action's energy over a statistic of its operands. It has no points if that energy is fixed. */
typedef struct {
    char name[320];
    Statistic statistic;
    LIST(Point) points;
} Table;

typedef struct {
#define FIELD(name) int64_t name;
    MACHINE_PARAMETERS(FIELD)
#undef FIELD
#define FIELD(name) double name;
    MACHINE_RATIOS(FIELD)
#undef FIELD
    /* By the operands' and the sums' type; 0 for a pair that the MMU does not take. */
    double mmu_rate[TYPE_COUNT][TYPE_COUNT];
    Table tables[ACTION_COUNT];
    Controller *controllers;
    int controller_count;
    LIST(Memory) memories;
    bool has_route[HBM + 1][HBM + 1];
    LIST(Input) inputs;
    LIST(Routine) routines;
    LIST(int) kernel_of_line, part_of_kernel, detailed_clusters;
} Machine;

extern Machine machine;

static inline bool has_pipelines(void) { return machine.memories.count > 1; }
static inline const char *memory_name(int number) { return number == HBM ? "hbm" : machine.memories.items[number].name; }

void read_machine(const char *path);
int64_t instructions_of(const char *routine); /* 0 if the machine lacks it */

#endif
