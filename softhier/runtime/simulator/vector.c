/* The vector units: their jobs, and what their instructions compute. */
#include "units.h"

#include "arithmetic.h"
#include "formats.h"
#include "machine.h"
#include "profile.h"
#include "scoreboard.h"
#include "written.h"

enum { LARGEST_GROUP = 8 };

/* The strip whose function is running. */
static struct {
    void (*function)(void);
    const sh_vector_job *job;
    int64_t plane, row, col, length, capacity;
    int64_t given_cols; /* before rows were joined */
    bool has_whole_rows;
    int64_t block_rows, first_row, rows; /* of a job by blocks: the most in one, and this block's */
    bool is_used[SH_VECTOR_OPERANDS][2];
    char *origin[SH_VECTOR_OPERANDS];
    Span undefined[SH_VECTOR_REGISTERS]; /* what a register was loaded from, if it may only be stored again */
} strip;

/* Room for every register at its longest, and for one more that holds a scalar operand. */
static sh_value *register_file;

void open_vector_units(void)
{
    register_file = allocate((SH_VECTOR_REGISTERS + LARGEST_GROUP) * machine.vector_register_bytes + 1, sizeof(sh_value));
}

void charge_scalar_work(Cycle cycles)
{
    if (strip.job)
        issue_scalar(cycles);
    else
        check_cycle_limit(now + (self->owed += cycles));
}

static void check_inside_strip(void)
{
    if (!strip.job)
        fault("a vector instruction stands outside a strip function");
}

static sh_value *any_register(int number)
{
    check_inside_strip();
    if (number < 0 || number >= strip.job->registers)
        fault("the vector job has %d registers, but uses number %d", strip.job->registers, number);
    return register_file + number * strip.capacity;
}

static sh_value *vector_register(int number)
{
    sh_value *values = any_register(number);
    if (strip.undefined[number].rows)
        check_defined(self, &strip.undefined[number]);
    return values;
}

static int64_t beats(sh_type type)
{
    check_inside_strip();
    calls++;
    if (type_bytes(type) > type_bytes(strip.job->widest))
        fault("the vector job uses %s, which is wider than its %s", type_name(type), type_name(strip.job->widest));
    return ceil_div(strip.length * type_bytes(type), machine.vector_bytes_per_cycle);
}

typedef struct {
    sh_int count, stride;
} Walk;

static int by_stride(const void *a, const void *b)
{
    sh_int first = ((const Walk *)a)->stride, second = ((const Walk *)b)->stride;
    return (first > second) - (first < second);
}

/* Hands over exactly what the job touches of an operand, as spans of rows of adjacent elements. */
static void visit_footprint(int number, Use use, void (*visit)(int number, const Span *span, Use use))
{
    const sh_vector_job *job = strip.job;
    const sh_operand *operand = &job->operands[number];
    Walk given[] = {{job->planes, operand->plane_stride}, {job->rows, operand->row_stride}, {job->cols, operand->col_stride}};
    sh_int first = operand->index;
    for (Walk *walk = given; walk < given + 3; walk++) {
        first += sh_min(0, (walk->count - 1) * walk->stride);
        walk->stride = walk->count > 1 ? llabs(walk->stride) : 0;
    }
    qsort(given, 3, sizeof(Walk), by_stride);

    Walk walks[4] = {{1, 1}, {1, 0}, {1, 0}, {1, 0}}, *last = walks;
    for (const Walk *walk = given; walk < given + 3; walk++)
        if (walk->stride % last->stride == 0 && walk->stride <= last->count * last->stride)
            last->count += (walk->count - 1) * (walk->stride / last->stride); /* It leaves no gap. */
        else
            *++last = *walk;
    for (sh_int outer = 0; outer < walks[3].count; outer++)
        for (sh_int inner = 0; inner < walks[2].count; inner++) {
            sh_place place = sh_tile(*operand->buffer, first + outer * walks[3].stride + inner * walks[2].stride, walks[1].stride);
            Span span = span_in(machine.vector_memory, place, walks[1].count, walks[0].count, "the vector unit");
            visit(number, &span, use);
        }
}

static void claim_span(int number, const Span *span, Use use)
{
    check_free(self, span, use, SH_VECTOR);
    if (!machine.timing_only)
        strip.origin[number] = contents(self, span) - span->start + span->buffer->offset;
}

static void hold_span(int number, const Span *span, Use use)
{
    (void)number;
    hold(self, span, use, SH_VECTOR);
}

static const sh_operand *use_operand(int number, Use use)
{
    check_inside_strip();
    if (number < 0 || number >= SH_VECTOR_OPERANDS || !strip.job->operands[number].buffer)
        fault("the vector job has no operand %d", number);
    const sh_operand *operand = &strip.job->operands[number];
    if (!strip.is_used[number][use]) {
        visit_footprint(number, use, claim_span);
        strip.is_used[number][use] = true;
    }
    return operand;
}

static sh_int strip_index(const sh_operand *operand)
{
    return operand->index + strip.plane * operand->plane_stride + strip.row * operand->row_stride +
           strip.col * operand->col_stride;
}

static char *strip_start(int number)
{
    const sh_operand *operand = &strip.job->operands[number];
    return strip.origin[number] + strip_index(operand) * type_bytes(operand->buffer->type);
}

/* Each strip's own elements are checked, since a later plane may read what an earlier one wrote. */
static Span touch_strip(int number, int64_t length, Use use)
{
    const sh_operand *operand = use_operand(number, use);
    int64_t size = type_bytes(operand->buffer->type), step = llabs(operand->col_stride) * size;
    int64_t first = strip_index(operand) + sh_min(0, (length - 1) * operand->col_stride);
    self->ledger->memory_bytes[machine.vector_memory] += length * size;
    return (Span){operand->buffer, operand->buffer->offset + first * size, step ? length : 1, size, step};
}

static Span access_operand(int number, int data, Use use)
{
    Span span = touch_strip(number, strip.length, use);
    bool is_dense = strip.job->operands[number].col_stride == 1;
    int64_t dense = beats(span.buffer->type);
    self->ledger->vector_access_bytes += strip.length * type_bytes(span.buffer->type);
    issue_access(data, is_dense ? dense : strip.length, use); /* scattered elements go one by one */
    return span;
}

sh_value sh_vfirst(int number)
{
    Span span = touch_strip(number, 1, READS);
    sh_value value = {0};
    check_defined(self, &span);
    issue_scalar(machine.scalar_load_cycles);
    if (!machine.timing_only)
        load_values(&value, strip_start(number), span.buffer->type, 1, 1);
    return value;
}

void sh_vload(int to, int number)
{
    sh_value *result = any_register(to);
    Span span = access_operand(number, to, READS);
    sh_int stride = strip.job->operands[number].col_stride;
    strip.undefined[to] = is_defined(self, &span) ? (Span){0} : span;
    if (stride < 1)
        vector_register(to);
    if (!machine.timing_only)
        load_values(result, strip_start(number), span.buffer->type, strip.length, stride);
}

/* A plain copy passes on what is undefined, as the DMA does. */
void sh_vstore(int number, int from)
{
    const sh_value *values = any_register(from);
    Span span = access_operand(number, from, WRITES);
    sh_int stride = strip.job->operands[number].col_stride;
    if (stride < 1)
        vector_register(from);
    if (strip.undefined[from].rows)
        mark_copied(self, &span, self, &strip.undefined[from]);
    else
        mark_written(self, &span);
    if (!machine.timing_only)
        store_values(strip_start(number), values, span.buffer->type, strip.length, stride);
}

static sh_value *filled(sh_value *values, sh_type type, sh_value value)
{
    narrow_values(&value, type, 1);
    for (int64_t i = 0; i < strip.length && !machine.timing_only; i++)
        values[i] = value;
    return values;
}

static sh_value *spare_register(void) { return register_file + strip.job->registers * strip.capacity; }

void sh_vfill(sh_type type, int to, sh_value value)
{
    filled(vector_register(to), type, value);
    issue_operation(beats(type), to, NO_REGISTER, NO_REGISTER, NO_REGISTER);
}

/* Counts an operation on the strip, and tells whether its values are wanted. */
static bool count_operation(void)
{
    counters.vector_ops += strip.length;
    return !machine.timing_only;
}

/* Books that many instructions on the strip, and gives their beats. */
static int64_t booked_beats(sh_type type, int64_t instructions)
{
    int64_t each = beats(type);
    self->ledger->vector_ops[type] += instructions * strip.length;
    self->ledger->vector_operation_bytes += instructions * strip.length * type_bytes(type);
    return instructions * each;
}

/* A multiply-add is one instruction, with the energy of two. */
static int64_t fused_beats(sh_type type)
{
    self->ledger->vector_ops[type] += strip.length;
    return booked_beats(type, 1);
}

static int64_t routine_beats(const char *routine, sh_type type)
{
    int64_t instructions = routine ? instructions_of(routine) : 1;
    if (!instructions)
        fault("the vector unit lacks operation %s", routine);
    return booked_beats(type, instructions);
}

static void operate(sh_op op, sh_type type, sh_value *result, const sh_value *a, const sh_value *b)
{
    if (count_operation())
        apply_operation(op, type, result, a, b, strip.length);
}

void sh_vunary(sh_op op, sh_type type, int to, int a) { sh_vbinary(op, type, to, a, a); }

void sh_vbinary(sh_op op, sh_type type, int to, int a, int b)
{
    operate(op, type, vector_register(to), vector_register(a), vector_register(b));
    issue_operation(routine_beats(routine_name(op), type), to, a, b, NO_REGISTER);
}

void sh_vscalar(sh_op op, sh_type type, int to, int a, sh_value b)
{
    sh_value *result = vector_register(to);
    operate(op, type, result, vector_register(a), filled(spare_register(), type, b));
    issue_operation(routine_beats(routine_name(op), type), to, a, NO_REGISTER, NO_REGISTER);
}

void sh_vapply(const sh_function *function, sh_type type, int to, int a, int b, int c)
{
    sh_value *result = vector_register(to);
    const sh_value *x = vector_register(a), *y = vector_register(b), *z = vector_register(c);
    issue_operation(routine_beats(function->name, type), to, a, b, c);
    if (count_operation())
        for (int64_t i = 0; i < strip.length; i++)
            result[i] = apply_function(function, type, x[i], y[i], z[i]);
}

/* A count along the strip, and an addition. */
void sh_vindex(int to, int dimension)
{
    sh_value *result = vector_register(to);
    issue_operation(2 * beats(SH_I64), to, NO_REGISTER, NO_REGISTER, NO_REGISTER);
    int64_t at = strip.row * strip.job->cols + strip.col;
    for (int64_t i = 0; i < strip.length && !machine.timing_only; i++, at++)
        result[i].integer = dimension == 0 ? strip.plane : dimension == 1 ? at / strip.given_cols : at % strip.given_cols;
}

void sh_vfma(sh_type type, int sum, int a, int b)
{
    sh_value *result = vector_register(sum);
    operate(SH_MUL, type, spare_register(), vector_register(a), vector_register(b));
    operate(SH_ADD, type, result, result, spare_register());
    issue_accumulation(fused_beats(type), sum, a, b);
}

void sh_vfma_scalar(sh_type type, int sum, int a, sh_value b)
{
    sh_value *result = vector_register(sum);
    operate(SH_MUL, type, spare_register(), vector_register(a), filled(spare_register(), type, b));
    operate(SH_ADD, type, result, result, spare_register());
    issue_accumulation(fused_beats(type), sum, a, NO_REGISTER);
}

static sh_value reduced(sh_op op, sh_type type, sh_value start, int a, int to)
{
    const sh_value *values = vector_register(a);
    issue_operation(booked_beats(type, 1), to, a, NO_REGISTER, NO_REGISTER);
    if (count_operation())
        for (int64_t i = 0; i < strip.length; i++)
            apply_operation(op, type, &start, &start, &values[i], 1);
    return start;
}

sh_value sh_vreduce(sh_op op, sh_type type, sh_value start, int a) { return reduced(op, type, start, a, NO_REGISTER); }

/* As with RISC-V's reductions, the total lands in a register's first element, and is stored from there. */
void sh_vreduce_into(sh_op op, sh_type type, int number, int a)
{
    sh_value total = reduced(op, type, sh_vfirst(number), a, a);
    if (!strip.has_whole_rows)
        fault("a vector job reduces into an operand, but its units may share a row");
    Span span = touch_strip(number, 1, WRITES);
    mark_written(self, &span);
    issue_access(a, 1, WRITES);
    if (!machine.timing_only)
        store_values(strip_start(number), &total, span.buffer->type, 1, 1);
}

void sh_vselect(sh_type type, int to, int condition, int a, int b)
{
    sh_value *result = vector_register(to), *tests = vector_register(condition);
    const sh_value *chosen = vector_register(a), *other = vector_register(b);
    issue_operation(booked_beats(type, 1), to, condition, a, b);
    if (count_operation())
        for (int64_t i = 0; i < strip.length; i++)
            result[i] = tests[i].integer ? chosen[i] : other[i];
}

void sh_vcast(sh_type to_type, sh_type from_type, int to, int a)
{
    sh_value *result = vector_register(to), *values = vector_register(a);
    sh_type wider = type_bytes(to_type) > type_bytes(from_type) ? to_type : from_type;
    issue_operation(booked_beats(wider, 1), to, a, NO_REGISTER, NO_REGISTER);
    if (count_operation())
        cast_values(result, values, to_type, from_type, strip.length);
}

static void check_inside_block(void)
{
    check_inside_strip();
    if (!strip.block_rows)
        fault("only a job by blocks goes through its planes and rows itself");
}

sh_int sh_vplanes(void) { return check_inside_block(), strip.job->planes; }
sh_int sh_vrows(void) { return check_inside_block(), strip.rows; }

void sh_vseek(sh_int plane, sh_int row)
{
    if (plane < 0 || plane >= sh_vplanes() || row < 0 || row >= strip.rows)
        fault("the block has no row %" PRId64 " in plane %" PRId64, row, plane);
    strip.plane = plane;
    strip.row = strip.first_row + row;
}

static Cycle run_blocks(int64_t first_row, int64_t end_row, int64_t active_units)
{
    reset_scoreboard(active_units);
    for (strip.first_row = first_row; strip.first_row < end_row; strip.first_row += strip.rows)
        for (strip.col = 0; strip.col < strip.job->cols; strip.col += strip.length) {
            strip.rows = sh_min(strip.block_rows, end_row - strip.first_row);
            strip.length = sh_min(strip.capacity, strip.job->cols - strip.col);
            sh_vseek(0, 0);
            strip.function();
        }
    return scoreboard_cycles();
}

/* Runs the strips from element `first` up to `end`, counted row by row, and gives the cycles that they took. */
static Cycle run_share(int64_t first, int64_t end, int64_t active_units)
{
    const sh_vector_job *job = strip.job;
    if (strip.block_rows)
        return run_blocks(first / job->cols, end / job->cols, active_units);
    reset_scoreboard(active_units);
    for (strip.plane = 0; strip.plane < job->planes; strip.plane++)
        for (int64_t at = first; at < end; at += strip.length) {
            strip.row = at / job->cols;
            strip.col = at % job->cols;
            strip.length = sh_min(strip.capacity, sh_min(job->cols - strip.col, end - at));
            strip.function();
        }
    return scoreboard_cycles();
}

static void hold_operands(void)
{
    for (int number = 0; number < SH_VECTOR_OPERANDS; number++)
        for (Use use = READS; use <= WRITES; use++)
            if (strip.is_used[number][use])
                visit_footprint(number, use, hold_span);
}

/* Rows that follow one another in every operand are one long row, which makes for longer strips. */
static sh_vector_job with_rows_joined(sh_vector_job job)
{
    for (const sh_operand *operand = job.operands; operand < job.operands + SH_VECTOR_OPERANDS; operand++)
        if (operand->row_stride != job.cols * operand->col_stride)
            return job;
    job.cols *= job.rows;
    job.rows = 1;
    return job;
}

static void start_job(void (*function)(void), const sh_vector_job *job, bool has_whole_rows, sh_int block_rows)
{
    begin_call(machine.control_job_cycles);
    if (!machine.vector_units)
        fault("the machine has no vector unit");
    if (job->registers < 1 || job->registers > SH_VECTOR_REGISTERS)
        fault("a vector job has 1 to %d registers, not %d", SH_VECTOR_REGISTERS, job->registers);
    if (job->planes < 0 || job->rows < 0 || job->cols < 0)
        fault("a vector job has a negative size");
    if (!job->planes || !job->rows || !job->cols)
        return;
    enter_pipeline(SH_VECTOR, "the vector units are started before their previous job was waited for");

    int group = LARGEST_GROUP;
    while (group * job->registers > SH_VECTOR_REGISTERS)
        group /= 2;
    memset(&strip, 0, sizeof strip);
    sh_vector_job joined = has_whole_rows ? *job : with_rows_joined(*job);
    strip.function = function;
    strip.job = &joined;
    strip.has_whole_rows = has_whole_rows;
    strip.block_rows = block_rows;
    strip.given_cols = job->cols;
    strip.capacity = group * machine.vector_register_bytes / type_bytes(job->widest);

    Cycle slowest = 0;
    int64_t elements = job->rows * job->cols, share = ceil_div(elements, machine.vector_units);
    if (has_whole_rows)
        share = ceil_div(job->rows, machine.vector_units) * job->cols;
    for (int64_t first = 0; first < elements; first += share)
        slowest = sh_max(slowest, run_share(first, sh_min(elements, first + share), ceil_div(elements, share)));
    hold_operands();
    strip.job = NULL;
    queue_job(SH_VECTOR, machine.vector_startup_cycles + slowest);
    note_computed();
}

void sh_vector(void (*function)(void), const sh_vector_job *job) { start_job(function, job, false, 0); }
void sh_vector_by_rows(void (*function)(void), const sh_vector_job *job) { start_job(function, job, true, 0); }

void sh_vector_by_blocks(void (*function)(void), sh_int rows, const sh_vector_job *job)
{
    if (rows < 1)
        fault("a block has at least one row, not %" PRId64, rows);
    start_job(function, job, true, rows);
}

void sh_wait_vector(void)
{
    begin_call(machine.control_wait_cycles);
    wait_for_pipeline(SH_VECTOR);
}
