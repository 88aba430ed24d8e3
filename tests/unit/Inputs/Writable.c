/* Calls from several threads would share this. */
int counter = 1;
