import threading

import torch


def work():
    rows = torch.ones(4, 3)
    total = rows.sum(dim=1)  # cause
    total = total + 1
    print(rows / total)


thread = threading.Thread(target=work)
thread.start()
thread.join()
