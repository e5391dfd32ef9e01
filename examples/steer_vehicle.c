/* The controller and the simulated car of steer_vehicle.py, which writes slope.h and slope.o. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "slope.h"

enum { HORIZON = 20, ITERATIONS = 100 };
static const double STEP = 0.1, WHEELBASE = 2.7, SPEED = 10, LOCK = 0.5;

typedef struct {
    double x, y, heading, angle;
} Car;

/* Nesterov's descent, within the steering lock. A fixed count of iterations takes a fixed time. */
static int improve(double *plan, const Car *car, void *workspace) {
    double ahead[HORIZON], gradient[HORIZON];
    memcpy(ahead, plan, sizeof ahead);
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
        int status = slope(ahead, &car->angle, &car->heading, &car->x, &car->y, gradient, workspace);
        if (status) return status;
        for (int k = 0; k < HORIZON; k++) {
            double next = fmax(-LOCK, fmin(LOCK, ahead[k] - 2e-4 * gradient[k]));
            ahead[k] = next + 0.9 * (next - plan[k]);
            plan[k] = next;
        }
    }
    return 0;
}

/* Unlike the model, this car's wheels take time to turn, and a wind pushes it sideways. */
static void simulate(Car *car, double command) {
    const double dt = STEP / 100, lag = 0.05, drift = 0.05;
    for (int k = 0; k < 100; k++) {
        car->angle += dt * (command - car->angle) / lag;
        car->heading += dt * SPEED / WHEELBASE * tan(car->angle);
        car->x += dt * SPEED * cos(car->heading);
        car->y += dt * (SPEED * sin(car->heading) + drift);
    }
}

int main(void) {
    Car car = {.y = -1};
    double plan[HORIZON] = {0};
    void *workspace = malloc(SLOPE_WORKSPACE_BYTES);
    if (!workspace) return 1;
    for (int step = 0; step < 120; step++) {
        clock_t start = clock();
        int status = improve(plan, &car, workspace);
        if (status) {
            fprintf(stderr, "%s\n", slope_error(status));
            return 1;
        }
        printf("%g %g %g %g\n", car.x, car.y, car.angle, 1e6 * (clock() - start) / CLOCKS_PER_SEC);
        simulate(&car, plan[0]);
        /* The rest of this plan is the first guess at the next. */
        memmove(plan, plan + 1, sizeof plan - sizeof *plan);
    }
    free(workspace);
    return 0;
}
