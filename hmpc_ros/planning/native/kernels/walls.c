/* The walls alone, for the planners that do not have them in their own kernel. */
#include "walls.h"
