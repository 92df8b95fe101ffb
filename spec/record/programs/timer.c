/* The manual's ./app. */
#include "burn.h"

KEPT void HandleTimer(void) { burn(0.05); }

int main(void) {
    HandleTimer();
    HandleTimer();
}
