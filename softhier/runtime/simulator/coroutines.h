#ifndef COROUTINES_H
#define COROUTINES_H

typedef struct Coroutine Coroutine;

Coroutine *new_coroutine(void (*body)(void));

/* Runs it until it yields or its body returns. */
void resume_coroutine(Coroutine *coroutine);
void yield(Coroutine *running);

#endif
